"""A study's prompts: text files with `$fields`."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from string import Template

from snakelm.errors import InputError
from snakelm.runtime.files import open_text
from snakelm.runtime.paths import PROMPTS
from snakelm.runtime.sources import local_path


def _own_files(study: str, folder: Path, names: list[str]) -> dict[str, Path]:
    """Other files may lie in the folder, but none that looks meant for a prompt."""
    allowed, files = ", ".join(f"{name}.txt" for name in names), dict[str, Path]()
    for file in sorted(folder.glob("[!.]*")):
        name, _, ending = file.name.lower().partition(".")
        if name in names and ending == "txt" and files.setdefault(name, file) == file:
            continue
        meant = ending.endswith("txt") or get_close_matches(name, names, cutoff=0.8)
        if meant and file.is_file() and not ending.endswith("~"):
            raise InputError(file, f"is not a prompt of {study}; allowed, once each: {allowed}")
    if not files:
        raise InputError(folder, f"is not a folder with a prompt of {study}; allowed: {allowed}")
    return files


def read_prompts(study: str, own: str | None, fields: Mapping[str, set[str]]) -> dict[str, str]:
    """The study's prompts, where a file in the folder `own` replaces the one of its name."""
    own = str(PROMPTS / "demo" / study) if own == "demo://prompts" else own
    files = {name: PROMPTS / study / f"{name}.txt" for name in fields}
    files |= _own_files(study, local_path(f"{study}.prompts", own), list(fields)) if own else {}
    prompts = {}
    for name, file in files.items():
        with open_text(file) as stream:
            lines = stream.read().split("\n")
        for number, template in enumerate(map(Template, lines), 1):
            if not template.is_valid() or not fields[name].issuperset(template.get_identifiers()):
                allowed = ", ".join(f"${field}" for field in sorted(fields[name])) or "none"
                cause = f"unknown $field; allowed: {allowed}. Write $$ for a dollar sign"
                raise InputError(file, cause, number)
        prompts[name] = "\n".join(lines).strip()
    return prompts
