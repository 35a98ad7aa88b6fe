"""Which stored run each of a config's jobs has, without running any."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from snakelm.preflight.jobs import Planned
from snakelm.runtime.digests import InputDigests
from snakelm.runtime.store import RESULT, read_versioned, run_folder


def runs_of(jobs: Sequence[Planned]) -> Iterator[tuple[Planned, Path | None]]:
    """Each stored job's folder. It is None until all that the job reads has been computed."""
    # An output that is due -> where the store has it.
    coming: dict[str, Path | None] = {}
    for job in jobs:
        order, folder = job.order, None
        if not job.due and order["stored"]:
            shown = read_versioned(Path(order["outputs"]["result"]))
            folder = Path(order["results"], shown["stored"])
        elif order["stored"]:
            known, digests = InputDigests(order["results"]), {}
            for name, path in order["paths"].items():
                declared = order["declared"].get(name, path)
                if (place := coming.get(declared, Path(declared))) is None:
                    break
                digests[name] = known.of(place / Path(path).relative_to(declared))
            else:
                folder = run_folder(order["results"], order["recipe"], digests)
        if job.due:
            found = folder if folder and (folder / RESULT).exists() else None
            coming |= {
                file: found and found / Path(file).name for file in order["outputs"].values()
            }
        if order["stored"]:
            yield job, folder
