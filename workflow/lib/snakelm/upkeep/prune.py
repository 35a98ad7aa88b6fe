"""Show the stored runs, and remove those that no config needs."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.preflight.jobs import Graph
from snakelm.rl.continuation import is_shorter
from snakelm.runtime.digests import fingerprint
from snakelm.runtime.files import read_json, remove
from snakelm.runtime.inventory import Stored, by_recipe, stored_runs, unfinished_runs
from snakelm.runtime.invocation import STUDIES, lock_study
from snakelm.runtime.site import queued_jobs
from snakelm.runtime.store import RESULT
from snakelm.upkeep.reach import runs_of


@contextmanager
def undisturbed(graphs: Sequence[Graph]) -> Iterator[None]:
    """Refuse while anything is using the results, and let no Snakemake start."""
    results = graphs[0].results
    with ExitStack() as locks:
        for study in STUDIES:
            locks.callback(lock_study(results, study).release)
        unfinished = unfinished_runs(results)
        ids = {one for graph in graphs for job in graph.jobs for one in job.job_ids}
        ids |= {one for run in unfinished for one in run.job_ids}
        users = [
            f"a process is computing {run.name}" for run in unfinished if run.state == "running"
        ]
        if ids and shutil.which("squeue"):
            users += [f"SLURM job {one} is not done" for one in sorted(ids & queued_jobs())]
        if users:
            raise SnakelmError(f"Nothing was changed, because {results} is in use: {users[0]}.")
        yield


def _show(runs: Iterable[Stored]) -> None:
    for run in runs:
        name = f"{run.folder.parent.name}/{run.folder.name}"
        notes = filter(None, [run.detail, run.latest_metric])
        print(f"{run.state:<11} {run.size / 1e6:>9,.1f} MB", name, *notes, sep="  ")


def _shown_at(results: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each stored run that outputs show, and those outputs."""
    for place, folders, files in results.walk():
        folders[:] = [name for name in folders if (place, name) != (results, "store")]
        shown = read_json(place / RESULT) if RESULT in files else None
        if isinstance(shown, dict) and shown.get("stored"):
            yield results / shown["stored"], [results / output for output in shown["outputs"]]


def _overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def unneeded(graphs: Sequence[Graph]) -> list[Stored]:
    results = Path(graphs[0].results).resolve()
    everything, alike, needed = stored_runs(str(results)), by_recipe(str(results)), set[Path]()
    for job, folder in (pair for graph in graphs for pair in runs_of(graph.jobs)):
        recipe = job.order["recipe"]
        maybe = alike.get(fingerprint(recipe), ())
        needed |= {folder.resolve()} if folder else {run.folder for run in maybe}
        if "steps" in recipe["settings"] and not (folder and (folder / RESULT).exists()):
            needed |= {run.folder for run in everything if is_shorter(run.spec["recipe"], recipe)}
    named = {Path(text).resolve() for graph in graphs for text in graph.named}
    named = {path for path in named if path.is_relative_to(results) and path != results}
    places = [(run.folder, [run.folder]) for run in everything]
    for folder, paths in [*places, *_shown_at(results)] if named else ():
        if any(_overlap(path, one) for path in paths for one in named):
            needed.add(folder)
    return [run for run in everything if run.folder not in needed]


def status(graphs: Sequence[Graph]) -> None:
    for graph in graphs:
        for job, folder in runs_of(graph.jobs):
            name = f"{job.order['stage']}/{job.order['label']}"
            _show([Stored(folder or Path(graph.results, "store", name))])
    if others := unneeded(graphs):
        print("\nStored, but not reached by this config (`snakelm prune` removes them):")
        _show(others)


def prune(graphs: Sequence[Graph]) -> None:
    with undisturbed(graphs):
        if not (unused := unneeded(graphs)):
            print("Nothing to remove.")
            return
        _show(unused)
        size = sum(run.size for run in unused) / 1e9
        print(
            f"Remove these {len(unused)} runs ({size:.2f} GB) for good? [y/N] ", end="", flush=True
        )
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print("Nothing was removed.")
            return
        results, gone = Path(graphs[0].results).resolve(), {run.folder for run in unused}
        outputs = (job.order["outputs"].values() for graph in graphs for job in graph.jobs)
        reached = {Path(os.path.realpath(file)) for files in outputs for file in files}
        # Hard links would keep the room taken.
        for folder, files in list(_shown_at(results)):
            for file in set(files) - reached if folder in gone else ():
                remove(file)
        for folder in gone:
            # First what marks it finished, in case the removal is cut short.
            remove(folder / RESULT)
            remove(folder)
        for old_name in results.glob("store/*/*"):
            if not old_name.exists():
                old_name.unlink()
