"""Fetch one file by its URL, and record its digest."""

from huggingface_hub.utils import httpx

from snakelm.errors import InputError
from snakelm.runtime.download import sha256
from snakelm.runtime.files import atomic
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.sources import UrlSource


def download_url(job: Job) -> Summary:
    source = job.settings(UrlSource)
    with atomic(job.folder / "files" / source.name) as scratch:
        try:
            with (
                httpx.stream("GET", source.url, follow_redirects=True, timeout=60) as reply,
                scratch.open("wb") as file,
            ):
                reply.raise_for_status()
                if reply.headers.get("content-type", "").startswith("text/html"):
                    raise InputError(source.url, "is a web page; give the address of the raw file")
                file.writelines(reply.iter_bytes())
        except httpx.HTTPError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(source.url, f"could not be downloaded: {cause}") from None
        digest = sha256(scratch)
        if source.sha256 not in (None, digest):
            raise InputError(source.url, f"has the SHA-256 {digest}, not {source.sha256}")
    return {"sha256": digest}


if __name__ == "__main__":
    run_stage(download_url)
