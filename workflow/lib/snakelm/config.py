"""The whole config, and its errors in the user's terms."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, ValidationError, field_validator

from snakelm.collab.settings import Collab
from snakelm.dna.settings import Dna
from snakelm.errors import InputError, SnakelmError
from snakelm.rl.settings import Rl
from snakelm.runtime.execution import Execution
from snakelm.runtime.files import open_text
from snakelm.runtime.paths import DEFAULT_CONFIG
from snakelm.runtime.settings import Source, explain, merge
from snakelm.runtime.sources import UrlSource, is_url
from snakelm.webshop.settings import Webshop

STUDIES = ("dna", "collab", "webshop", "rl")


class Settings(Execution):
    results: Source = "results"
    """The folder for everything that the workflow writes."""
    device: Literal["auto", "cpu", "cuda"] = "cuda"
    """`auto` is `cuda`, except on a machine with no GPU and no cluster profile."""
    engine: Literal["auto", "vllm", "embedded"] = "auto"
    """`auto` is vLLM on a GPU and the embedded engine on the CPU."""
    account: str | None = None
    """The SLURM allocation (on Delta, its code). Unset: your only one."""
    max_job_minutes: int | None = Field(default=None, ge=20)
    """Shortens every rule's time limit to this. Short jobs wait less in a queue."""
    dna: Dna | None = None
    collab: Collab | None = None
    webshop: Webshop | None = None
    rl: Rl | None = None

    @property
    def studies(self) -> list[str]:
        return [study for study in STUDIES if getattr(self, study)]

    @field_validator("results")
    @classmethod
    def _no_wildcard(cls, folder: str) -> str:
        if "{" in folder or "}" in folder:
            raise ValueError("must not hold braces, which Snakemake reads as wildcards")
        return str(Path(folder).expanduser())

    @field_validator(*STUDIES, mode="before")
    @classmethod
    def _empty_section_is_present(cls, given: Any) -> Any:
        return {} if given is None else given


def parse_settings(config: dict[str, Any]) -> Settings:
    try:
        settings = Settings.model_validate(config)
    except ValidationError as error:
        raise SnakelmError("\n".join(map(explain, error.errors()))) from None
    if not settings.studies:
        raise SnakelmError(f"config: no study to run; add a section: {', '.join(STUDIES)}")
    return settings


def _nest(key: Any, value: Any) -> dict[Any, Any]:
    first, _, rest = str(key).partition(".")
    return {first: _nest(rest, value)} if rest else {key: value}


class _NoRepeats(yaml.SafeLoader):
    """YAML would let the second of two equal keys replace the first, in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> dict[str, Any]:
    with open_text(path) as stream:
        try:
            config = yaml.load(stream, _NoRepeats)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            raise InputError(path, f"not valid YAML: {error.problem}", line) from None
    if not isinstance(config, dict):
        raise InputError(path, "must hold keys and values")
    return config


def load_settings(config: dict[str, Any], from_file: bool) -> Settings:
    """Settings from Snakemake's `config`. Unless that is `from_file`, it amends the default one."""
    merged = {} if from_file else read_config(DEFAULT_CONFIG)
    for key, value in config.items():
        merged = merge(merged, _nest(key, value))
    return parse_settings(merged)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def url_source(settings: Settings, folder: str) -> UrlSource:
    """The URL in `settings` that is fetched into `folder`."""
    for text in filter(is_url, texts_in(settings.model_dump())):
        with suppress(SnakelmError):
            if (source := UrlSource.parse(text)).folder == folder:
                return source
    raise SnakelmError(f"No URL in the config is fetched into sources/{folder}.")
