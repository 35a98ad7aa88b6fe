"""Print docs/settings.md, from the models that validate the config."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from snakelm.config import Settings

HEAD = """# Settings

Made from the code by `make docs`. An unknown key is an error. A list may be written `[a, b]` or
`a,b`, and any key can be set on the command line: `--config 'dna={seeds: [1, 2]}'`.

A source is a local path, `hf://[datasets/]OWNER/NAME[@REVISION][/PATH]`, or one of the demo's
`demo://` names. Paths are relative to the working directory.
"""


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for part in get_args(annotation):
        yield from _parts(part)


def _tables(model: type[BaseModel], path: str, shown: dict[type, str]) -> Iterator[str]:
    rows, sections = ["| Key | Default | Meaning |", "|---|---|---|"], []
    for name, field in model.model_fields.items():
        parts, key = list(_parts(field.annotation)), f"{path}.{name}".lstrip(".")
        meaning = " ".join((field.description or "").split())
        inner = next(
            (
                p
                for p in parts
                if get_origin(p) is None and isinstance(p, type) and issubclass(p, BaseModel)
            ),
            None,
        )
        if inner:
            key += ".NAME" if get_origin(field.annotation) is dict else ""
            if shown.setdefault(inner, key) == key:
                sections.append((inner, key))
            rows.append(
                f"| `{name}` | | {meaning} Keys: see `{shown[inner]}`. |".replace("|  K", "| K")
            )
            continue
        if choices := [
            f"`{value}`" for p in parts if get_origin(p) is Literal for value in get_args(p)
        ]:
            meaning += f" One of {', '.join(choices)}."
        default = (
            "required" if field.is_required() else f"`{json.dumps(field.default)}`".replace('"', "")
        )
        rows.append(f"| `{name}` | {default.replace('`null`', 'unset')} | {meaning} |")
    yield "\n".join([f"## {f'`{path}`' if path else 'Top level'}", "", *rows, ""])
    for inner, key in sections:
        yield from _tables(inner, key, shown)


def settings_page() -> str:
    return "\n".join([HEAD, *_tables(Settings, "", {})])


if __name__ == "__main__":
    print(settings_page(), end="")
