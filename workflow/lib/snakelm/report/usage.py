"""What each run behind a study's tables used."""

from collections.abc import Iterator
from pathlib import Path

from snakelm.report.tables import Row
from snakelm.runtime.store import RESULT, read_versioned


def usage_rows(results: Path, study: str) -> Iterator[Row]:
    pending = [f"{study}/{RESULT}"]
    seen, counted = set(pending), set()
    while pending:
        result = read_versioned(results / pending.pop())
        earlier = [file for file in result["made_from"] if file not in seen]
        seen.update(earlier)
        pending += filter(lambda file: (results / file).exists(), earlier)
        if not result["stored"] or result["stored"] in counted:
            continue
        counted.add(result["stored"])
        attempts, last = result["attempts"], result["attempts"][-1]
        yield (
            {
                "study": study,
                "stage": result["stage"],
                "run": Path(result["stored"]).name,
                "attempts": len(attempts),
                "seconds": sum(attempt["seconds"] for attempt in attempts),
                "engine_start_seconds": sum(a["engine_start_seconds"] for a in attempts),
                "gpu_hours": sum(a["seconds"] * a["gpus"] * a["gpu_share"] for a in attempts)
                / 3600,
                "peak_memory_mb": max(attempt["peak_memory_mb"] for attempt in attempts),
            }
            | {key: last[key] for key in ("gpu_type", "job_id", "node", "started", "commit")}
            | last["versions"]
            | {"kept_after": "; ".join(note["reason"] for note in result.get("kept_after", ()))}
        )
