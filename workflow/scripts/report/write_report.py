"""Put every study's results on one page."""

from pathlib import Path

from snakelm.report.page import write_page
from snakelm.runtime.job import Job, Summary, run_stage


def write_report(job: Job) -> Summary:
    studies = job.spec["settings"]["runs"]["studies"]
    write_page(job.folder, Path(job.spec["results"]), studies, finished=studies)
    return {"studies": studies}


if __name__ == "__main__":
    run_stage(write_report)
