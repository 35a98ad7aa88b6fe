"""A source is a local path, a URL, `hf://...` on the hub, or `demo://...` made by the workflow."""

import re
from pathlib import PurePosixPath
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from snakelm.errors import SnakelmError

HUB_FORM = "hf://[datasets/]OWNER/NAME[@REVISION][/PATH]"
_HUB = re.compile(r"hf://(datasets/)?([\w.-]+/[\w.-]+)(?:@([\w.-]+))?(?:/(.*))?")
URL_FORM = "https://HOST/PATH/FILE[#sha256=DIGEST]"
# A password would be stored with the results.
_URL = re.compile(r"(https?://[\w.:-]+/[^#\s]+)(?:#sha256=([0-9a-f]{64}))?", re.IGNORECASE)

# Source -> the stage that generates it, and its path in that run's folder.
DEMO_SOURCES = {
    "demo://genome": ("generate_dna", "genome.fa"),
    "demo://phylop": ("generate_dna", "phylop.bedGraph"),
    "demo://tasks": ("generate_dna", "tasks"),
    "demo://problems": ("generate_problems", "problems.jsonl"),
    "demo://products": ("generate_shop", "products.json"),
    "demo://attributes": ("generate_shop", "attributes.json"),
    "demo://tiny-lm": ("generate_model", "model"),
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


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def is_local(source: str) -> bool:
    return not (source.startswith(("hf://", "demo://")) or is_url(source))


def short_name(source: str) -> str:
    """`Qwen2.5-3B-Instruct` for `hf://Qwen/Qwen2.5-3B-Instruct@main`."""
    return PurePosixPath(source).name.partition("@")[0]
