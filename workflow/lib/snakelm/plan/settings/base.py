"""What all settings share: unknown keys are errors, and lists are read as people type them."""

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


def pick[Picked: BaseModel](model: type[Picked], section: BaseModel, /, **more: Any) -> Picked:
    """A `model` from the fields it shares with `section`, so a stage gets only what it uses."""
    shared = model.model_fields.keys() & type(section).model_fields.keys()
    return model(**{name: getattr(section, name) for name in shared} | more)
