"""What all settings share: unknown keys are errors, and lists are read as people type them."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from snakelm.errors import SnakelmError
from snakelm.runtime.paths import slug


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        allowed = sorted(cls.model_fields)
        for key in given:
            if key not in allowed:
                close = get_close_matches(str(key).lower(), allowed, n=1)
                guess = f" (did you mean {close[0]}?)" if close else ""
                raise ValueError(f"unknown key {key}{guess}; allowed: {', '.join(allowed)}")
        # Snakemake hands over everything inside `--config key={...}` as text.
        return {key: None if value == "null" else value for key, value in given.items()}


def as_list(given: Any) -> Any:
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    return [given] if isinstance(given, int | float) else given


def distinct(values: list[Any]) -> list[Any]:
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value} is listed twice")
        seen.add(value)
    if not values:
        raise ValueError("needs at least one value")
    return values


Item = TypeVar("Item")
Sweep = Annotated[list[Item], BeforeValidator(as_list), AfterValidator(distinct)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, le=1)]
Source = Annotated[str, Field(min_length=1)]
# Marks a setting that says only where, how fast or how often. No recipe holds it.
INCIDENTAL = object()
# Marks a setting that results were made without. A recipe holds it only if it is not the default.
ADDED = object()


def decisive(value: Any) -> Any:
    """Settings as JSON, less those that cannot change a result."""
    if isinstance(value, BaseModel):
        return {
            name: decisive(getattr(value, name))
            for name, field in type(value).model_fields.items()
            if INCIDENTAL not in field.metadata
            and not (ADDED in field.metadata and getattr(value, name) == field.default)
        }
    if isinstance(value, dict):
        return {key: decisive(item) for key, item in value.items()}
    return list(map(decisive, value)) if isinstance(value, list | tuple) else value


def explain(error: Any) -> str:
    """One of pydantic's errors, in the user's terms."""
    key = ".".join(str(part) for part in error["loc"]) or "config"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    if error["type"] == "missing":
        return f"{key}: must be set"
    return f"{key}: {error['msg']}, not {error['input']!r}"


def merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merge(base.get(key), value) for key, value in changes.items()}


def by_path_name(key: str, names: Iterable[str]) -> dict[str, str]:
    """Each name as it stands in a path -> the name."""
    found: dict[str, str] = {}
    for name in names:
        spelt = "/".join(map(slug, name.split("/"))) if key.endswith("tasks") else slug(name)
        if (other := found.setdefault(spelt, name)) != name:
            raise SnakelmError(f"{key}: {other} and {name} would share the folder {spelt}")
    return found


def pick[Picked: BaseModel](model: type[Picked], section: BaseModel, /, **more: Any) -> Picked:
    """A `model` from the fields it shares with `section`, so a stage gets only what it uses."""
    shared = model.model_fields.keys() & type(section).model_fields.keys()
    return model(**{name: getattr(section, name) for name in shared} | more)


class Listing(Section):
    """The recipe of a table: which runs it shows."""

    runs: dict[str, Any]
