"""Fetch a model or data files from the Hugging Face hub, at a recorded commit."""

import zipfile
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import httpx

from snakelm.errors import InputError
from snakelm.runtime.download import sha256, wanted_files
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.sources import HubSource


def _require_checksum(file: Path, expected: str) -> None:
    """huggingface_hub checks a file's size, and no more."""
    if sha256(file) != expected:
        file.unlink()
        raise InputError(file, "does not have the hub's checksum; run again to fetch it anew")


def download_source(job: Job) -> Summary:
    source = job.settings(HubSource)
    files = job.folder / "files"
    job.say("downloading")
    try:
        info: Any = HfApi().repo_info(
            source.repo, repo_type=source.repo_type, revision=source.revision, files_metadata=True
        )
        names = wanted_files(source, [sibling.rfilename for sibling in info.siblings or []])
        if not names:
            raise InputError(source, "the repository has no such file or folder")
        snapshot_download(
            source.repo,
            repo_type=source.repo_type,
            revision=info.sha,
            allow_patterns=names,
            local_dir=files,
        )
    except GatedRepoError:
        advice = "is gated: accept its terms on huggingface.co, then run `hf auth login`"
        raise InputError(source, advice) from None
    except RepositoryNotFoundError:
        raise InputError(source, "no such repository; if it is private, `hf auth login`") from None
    except RevisionNotFoundError:
        raise InputError(source, "the repository has no such revision") from None
    except (OSError, httpx.HTTPError) as error:
        raise InputError(source, f"could not be downloaded: {error}") from None
    for sibling in info.siblings or ():
        if sibling.rfilename in names and sibling.lfs:
            _require_checksum(files / sibling.rfilename, sibling.lfs.sha256)
    for name in names:
        if name.endswith(".zip"):
            with zipfile.ZipFile(files / name) as archive:
                archive.extractall((files / name).parent)
    return {"commit": info.sha, "files": len(names)}


if __name__ == "__main__":
    run_stage(download_source)
