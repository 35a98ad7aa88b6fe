"""Fetch from the Hugging Face hub at a recorded commit, or from a URL with a recorded digest."""

import hashlib
import zipfile
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import httpx

from snakelm.errors import InputError
from snakelm.plan.sources import HubSource, UrlSource
from snakelm.runtime.files import atomic
from snakelm.runtime.job import Job, Summary

MODEL_SUFFIXES = {".json", ".txt", ".model", ".jinja", ".py", ".safetensors"}


def wanted_files(source: HubSource, names: list[str]) -> list[str]:
    prefix = f"{source.path}/" if source.path else ""
    below = [name for name in names if name == source.path or name.startswith(prefix)]
    if source.repo_type == "dataset" or source.path in names:
        return below
    # Model repositories often hold the same weights in several formats.
    top = [name for name in below if "/" not in name.removeprefix(prefix)]
    files = [name for name in top if Path(name).suffix in MODEL_SUFFIXES]
    files += [name for name in below if name == f"{prefix}1_Pooling/config.json"]
    if not any(name.endswith(".safetensors") for name in files):
        files += [name for name in top if fnmatch(Path(name).name, "pytorch_model*.bin")]
    return files


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _require_checksum(file: Path, expected: str) -> None:
    """huggingface_hub checks a file's size, and no more."""
    if _sha256(file) != expected:
        file.unlink()
        raise InputError(file, "does not have the hub's checksum; run again to fetch it anew")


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
        digest = _sha256(scratch)
        if source.sha256 not in (None, digest):
            raise InputError(source.url, f"has the SHA-256 {digest}, not {source.sha256}")
    return {"sha256": digest}


def download(job: Job) -> Summary:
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
