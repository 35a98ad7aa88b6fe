"""Code changes that the user has declared to change no result."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from snakelm.preflight.jobs import Graph
from snakelm.runtime.code_digest import code_digest
from snakelm.runtime.files import write_json
from snakelm.runtime.inventory import Stored, stored_runs
from snakelm.runtime.journal import Journal
from snakelm.runtime.recipe import KEPT_CODE, read_kept_code
from snakelm.runtime.store import KEPT_AFTER, RESULT, SPEC, read_versioned


def add_note(run: Stored, reason: str) -> None:
    note = {"reason": reason, "date": datetime.now(UTC).date().isoformat()}
    Journal(run.folder / KEPT_AFTER).append(note)
    if (file := run.folder / RESULT).exists():
        result = read_versioned(file)
        write_json(file, result | {"kept_after": [*result.get("kept_after", []), note]})


def keep_runs(graph: Graph, stages: Iterable[str], reason: str) -> Counter[str]:
    """Make each stage's code count as that of its latest run, finished or not."""
    kept_code, kept = read_kept_code(graph.results), Counter[str]()
    everything = [run for run in stored_runs(graph.results) if not run.is_set_aside]
    for stage in stages:
        runs = [run for run in everything if run.spec["stage"] == stage]
        code = code_digest(stage)
        current = kept_code.get(stage, {}).get(code, code)
        if not runs or any(run.spec["recipe"]["code"] == current for run in runs):
            continue
        latest = max(runs, key=lambda run: (run.folder / SPEC).stat().st_mtime)
        earlier = kept_code.setdefault(stage, {})[code] = latest.spec["recipe"]["code"]
        for run in runs:
            if run.spec["recipe"]["code"] == earlier:
                add_note(run, reason)
                kept[stage] += 1
    write_json(Path(graph.results, KEPT_CODE), kept_code)
    for job in graph.jobs:
        if job.order["stage"] in kept and (file := Path(job.order["outputs"]["result"])).exists():
            shown = read_versioned(file)
            if (stored := Path(graph.results, shown["stored"], RESULT)).exists():
                write_json(
                    file, shown | {"kept_after": read_versioned(stored).get("kept_after", [])}
                )
    return kept
