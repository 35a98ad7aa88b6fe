"""A recipe is all that decides a run's result, except the files that other rules make for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from snakelm.runtime.code_digest import code_digest
from snakelm.runtime.digests import InputDigests
from snakelm.runtime.execution import Execution
from snakelm.runtime.files import read_json
from snakelm.runtime.settings import decisive, pick
from snakelm.runtime.sources import Source, Sources
from snakelm.runtime.store import Order

# A job gets its sources from the config, and only waits for the others.
UNREAD_INPUTS = ("sources", "wait_for")
KEPT_CODE = "store/harmless.json"
# Options of `vllm serve` that only set its speed or its logs. Any other may change replies.
INCIDENTAL_VLLM_OPTIONS = (
    "--gpu-memory-utilization",
    "--kv-cache-memory-bytes",
    "--max-num-seqs",
    "--max-num-batched-tokens",
    "--enforce-eager",
    "--api-server-count",
    "--uvicorn-log-level",
    "--disable-log-stats",
    "--enable-log-requests",
)


@dataclass(frozen=True)
class Run:
    """What the config says of one job. A study has a function that gives this for each rule."""

    label: str
    settings: BaseModel | None = None
    sources: Mapping[str, Source] = field(default_factory=dict)
    on_device: bool = False
    uses_engine: bool = False
    # Tables and figures are cheaper to write again than to keep.
    stored: bool = True
    # Lesser files to put beside the result. Each declared output slows a large graph.
    extras: tuple[str, ...] = ()
    # In W&B.
    project: str = "snakelm"
    title: str | None = None
    # The GPUs that its models take, if each has its own.
    least_gpus: int = 0


def decisive_arguments(arguments: Sequence[str]) -> Iterator[str]:
    counts = True
    for argument in arguments:
        if argument.startswith("-"):
            counts = argument.partition("=")[0].replace("_", "-") not in INCIDENTAL_VLLM_OPTIONS
        if counts:
            yield argument


def read_kept_code(results: str) -> dict[str, dict[str, str]]:
    """Stage -> a digest of its code -> the earlier one that `snakelm keep` has it count as."""
    file = Path(results, KEPT_CODE)
    return read_json(file) if file.exists() else {}


class Setup:
    """What all runs of one config share."""

    def __init__(
        self,
        results: str,
        device: str,
        engine: Literal["auto", "vllm", "embedded"],
        execution: Execution,
    ) -> None:
        self.results, self.device = results, device
        self.engine = {"auto": "vllm" if device == "cuda" else "embedded"}.get(engine, engine)
        self.execution = pick(Execution, execution).model_dump(mode="json")
        self.sources = Sources(results, InputDigests(results))
        self._kept = read_kept_code(results)

    def counted_code(self, stage: str) -> str:
        code = code_digest(stage)
        return self._kept.get(stage, {}).get(code, code)

    def recipe(self, stage: str, run: Run) -> dict[str, Any]:
        engine = self.engine if run.uses_engine else None
        arguments = self.execution["vllm"]["arguments"] if engine == "vllm" else ()
        return {
            "stage": stage,
            "label": run.label,
            "settings": decisive(run.settings) or {},
            "code": self.counted_code(stage),
            "sources": {name: source.identity for name, source in run.sources.items()},
            "device": self.device if run.on_device or run.uses_engine else "cpu",
            "engine": engine,
            "vllm_arguments": list(decisive_arguments(arguments)),
        }

    def order(
        self,
        run: Run,
        recipe: dict[str, Any],
        inputs: Mapping[str, Any],
        outputs: Mapping[str, str],
    ) -> Order:
        """All that the launcher needs. `inputs` and `outputs` are the rule's, by their names."""
        made = {name: files for name, files in inputs.items() if name not in UNREAD_INPUTS}
        fetched = {name: one.declared for name, one in run.sources.items() if not one.is_outside}
        beside = outputs["result"].rpartition("/")[0]
        return Order(
            {key: recipe[key] for key in ("stage", "label", "device", "engine")},
            title=run.title or run.label,
            project=run.project,
            settings=run.settings.model_dump(mode="json") if run.settings else {},
            recipe=recipe,
            code=code_digest(recipe["stage"]),
            stored=run.stored,
            least_gpus=run.least_gpus,
            paths=made | {name: one.path for name, one in run.sources.items()},
            declared=made | fetched,
            outside=[name for name in run.sources if name not in fetched],
            outputs=dict(outputs) | {name: f"{beside}/{name}" for name in run.extras},
            execution=self.execution,
            results=self.results,
        )
