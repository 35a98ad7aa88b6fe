"""A source is a local path, a URL, `hf://...` on the hub, or `demo://...` made by the workflow."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from snakelm.errors import SnakelmError
from snakelm.runtime.digests import InputDigests, fingerprint
from snakelm.runtime.paths import slug

HUB_FORM = "hf://[datasets/]OWNER/NAME[@REVISION][/PATH]"
_HUB = re.compile(r"hf://(datasets/)?([\w.-]+/[\w.-]+)(?:@([\w.-]+))?(?:/(.*))?")
URL_FORM = "https://HOST/PATH/FILE[#sha256=DIGEST]"
# A password would be stored with the results.
_URL = re.compile(r"(https?://[\w.:-]+/[^#\s]+)(?:#sha256=([0-9a-f]{64}))?", re.IGNORECASE)

# Source -> the folder of the rule that generates it, and its path among that rule's files.
DEMO_SOURCES = {
    "demo://genome": ("demo/dna", "genome.fa"),
    "demo://phylop": ("demo/dna", "phylop.bedGraph"),
    "demo://tasks": ("demo/dna", "tasks"),
    "demo://problems": ("demo/problems", "problems.jsonl"),
    "demo://products": ("demo/shop", "products.json"),
    "demo://attributes": ("demo/shop", "attributes.json"),
    "demo://tiny-lm": ("demo/model", "model"),
}
DEMO_TASKS = ("one_motif", "which_motif")


class HubSource(BaseModel):
    repo_type: Literal["model", "dataset"]
    repo: str
    revision: str
    path: str

    @classmethod
    def parse(cls, source: str) -> "HubSource":
        match = _HUB.fullmatch(source)
        if not match or ".." in PurePosixPath(match[4] or "").parts:
            raise SnakelmError(f"{source} is not of the form {HUB_FORM}")
        return cls(
            repo_type="dataset" if match[1] else "model",
            repo=match[2],
            revision=match[3] or "main",
            path=(match[4] or "").strip("/"),
        )

    @property
    def folder(self) -> str:
        return f"hub/{self.repo_type}s/{self.repo}/{self.revision}/{self.path}".rstrip("/")

    def __str__(self) -> str:
        kind = "datasets/" if self.repo_type == "dataset" else ""
        return f"hf://{kind}{self.repo}@{self.revision}/{self.path}".rstrip("/")


class UrlSource(BaseModel):
    url: str
    name: str
    sha256: str | None

    @classmethod
    def parse(cls, source: str) -> Self:
        match = _URL.fullmatch(source)
        name = PurePosixPath(unquote(urlsplit(source).path)).name if match else ""
        if not match or name in ("", ".."):
            raise SnakelmError(f"the URL is not of the form {URL_FORM}, with no user or password")
        return cls(url=match[1], name=name, sha256=match[2] and match[2].lower())

    @property
    def folder(self) -> str:
        return f"url/{slug(self.name)}-{fingerprint([self.url, self.sha256])}"


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def is_local(source: str) -> bool:
    return not (source.startswith(("hf://", "demo://")) or is_url(source))


def short_name(source: str) -> str:
    """`Qwen2.5-3B-Instruct` for `hf://Qwen/Qwen2.5-3B-Instruct@main`."""
    return PurePosixPath(source).name.partition("@")[0]


def local_path(key: str, source: str) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise SnakelmError(
            f"{key}: {source} does not exist; give a local path, a URL or {HUB_FORM}"
        )
    return path


@dataclass(frozen=True)
class Source:
    path: str
    # What Snakemake knows it by: the user's own path, or the folder that a rule fetches it into.
    declared: str
    # The digest of a user's own file; of any other, its address.
    identity: str

    @property
    def is_outside(self) -> bool:
        return is_local(self.identity)


class Sources:
    def __init__(self, results: str, digests: InputDigests) -> None:
        self._results, self._digests = results, digests

    def local(self, path: Path) -> Source:
        return Source(str(path), str(path), self._digests.of(path))

    def of(self, key: str, source: str) -> Source:
        """What the setting `key` names."""
        if is_local(source):
            return self.local(local_path(key, source))
        if source.startswith("demo://") and source not in DEMO_SOURCES:
            raise SnakelmError(f"{key}: unknown {source}; allowed: {', '.join(DEMO_SOURCES)}")
        try:
            if source in DEMO_SOURCES:
                folder, part = DEMO_SOURCES[source]
            elif is_url(source):
                folder, part = (url := UrlSource.parse(source)).folder, url.name
            else:
                folder, part = (hub := HubSource.parse(source)).folder, hub.path
                source = str(hub)
        except SnakelmError as error:
            raise SnakelmError(f"{key}: {error}") from None
        files = f"{self._results}/sources/{folder}/files"
        return Source(f"{files}/{part}".rstrip("/"), files, source)

    def model(self, key: str, source: str) -> Source:
        if is_url(source):
            raise SnakelmError(f"{key}: a URL names one file; give a model's folder or {HUB_FORM}")
        if is_local(source) and not (local_path(key, source) / "config.json").is_file():
            raise SnakelmError(f"{key}: {source} is not a model folder: it has no config.json")
        return self.of(key, source)
