"""Fetch one file by its URL."""

from snakelm.runtime.download import download_url
from snakelm.runtime.job import run_stage

if __name__ == "__main__":
    run_stage(download_url)
