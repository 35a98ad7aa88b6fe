"""report.html: the finished studies on one page that needs no other file."""

import base64
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from snakelm.plan.settings.root import ReportRun
from snakelm.report.examples import EXAMPLES
from snakelm.report.figures import FIGURES
from snakelm.report.tables import Row, group_by, take_over, write_csv
from snakelm.runtime.files import open_text, read_json, remove, write_text
from snakelm.runtime.inventory import Stored
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import RESULT, read_result

MAX_ROWS = 300
ASSETS = Path(__file__).parent


def _read_table(path: Path) -> list[Row]:
    with open_text(path) as stream:
        return list(csv.DictReader(stream))


def _rounded(text: str) -> str:
    try:
        return f"{float(text):.3g}" if "." in text and abs(float(text)) < 1000 else text
    except ValueError:
        return text


def _shown(results: Path, file: str, caption: str) -> dict[str, Any]:
    """An interval or a deviation is shown in the cell of its value."""
    rows = _read_table(results / file)
    columns = [
        name
        for name in rows[0]
        if name.rpartition("_")[2] not in ("low", "high", "sd") or "_" not in name
    ]

    def cell(row: Row, name: str) -> tuple[str, str]:
        low, high, deviation = (
            _rounded(row.get(f"{name}_{end}", "")) for end in ("low", "high", "sd")
        )
        spread = f"{low} to {high}" if low else f"± {deviation}" if deviation else ""
        return _rounded(row[name]), spread

    cells = [[cell(row, name) for name in columns] for row in rows[:MAX_ROWS]]
    return {"file": file, "caption": caption, "columns": columns, "rows": cells, "total": len(rows)}


def _figures(results: Path, study: str) -> Iterator[dict[str, str]]:
    for name, caption, figure in FIGURES[study](
        lambda table: _read_table(results / study / f"{table}.csv")
    ):
        figure.savefig(results / "figures" / f"{name}.pdf", metadata={"CreationDate": None})
        figure.savefig(picture := results / "figures" / f"{name}.svg", metadata={"Date": None})
        yield {
            "name": name,
            "caption": caption,
            "data": base64.b64encode(picture.read_bytes()).decode(),
        }


def _usage(study: str, folder: Path) -> Row:
    result = read_result(folder)
    attempts, last = result["attempts"], result["attempts"][-1]
    return (
        {
            "study": study,
            "stage": result["stage"],
            "run": folder.name,
            "attempts": len(attempts),
            "seconds": sum(attempt["seconds"] for attempt in attempts),
            "engine_start_seconds": sum(attempt["engine_start_seconds"] for attempt in attempts),
            "gpu_hours": sum(a["seconds"] * a["gpus"] * a["gpu_share"] for a in attempts) / 3600,
            "peak_memory_mb": max(attempt["peak_memory_mb"] for attempt in attempts),
        }
        | {key: last[key] for key in ("gpu_type", "job_id", "node", "started", "commit")}
        | last["versions"]
        | {"kept_after": "; ".join(note["reason"] for note in result.get("kept_after", ()))}
    )


def write_page(results: Path, run: ReportRun) -> None:
    remove(results / "figures")
    (results / "figures").mkdir(parents=True)
    studies, usage, missing = [], [], []
    for name, (tables, *folders) in run.studies.items():
        for stored in (Stored(results / folder) for folder in folders):
            if stored.state == "finished":
                usage.append(_usage(name, stored.folder))
            else:
                missing.append(
                    {"name": f"{stored.folder.parent.name}/{stored.folder.name}", "run": stored}
                )
        study: dict[str, Any] = {"name": name}
        summary = (
            read_result(results / tables)["summary"]
            if (results / tables / RESULT).exists()
            else None
        )
        if summary and all((results / file).exists() for file in summary["files"]):
            examples = results / tables / EXAMPLES
            study |= {
                "notes": summary["notes"],
                "figures": list(_figures(results, name)),
                "tables": [_shown(results, *table) for table in summary["tables"].items()],
                "runs": read_json(examples) if examples.exists() else [],
            }
        studies.append(study)
    costs = []
    if usage:
        write_csv(
            results / "usage.csv",
            sorted(usage, key=lambda row: (-row["gpu_hours"], -row["seconds"])),
        )
        totals = [
            {"study": study, "runs": len(own)}
            | {key: sum(row[key] for row in own) for key in ("seconds", "gpu_hours")}
            for (study,), own in group_by(usage, "study").items()
        ]
        write_csv(results / "cost.csv", totals)
        costs = [
            _shown(results, "cost.csv", "Time used"),
            _shown(results, "usage.csv", "Each run, costliest first"),
        ]
    template = Environment(loader=FileSystemLoader(ASSETS), autoescape=True).get_template(
        "page.html"
    )
    write_text(
        results / "report.html",
        template.render(studies=studies, missing=missing, costs=costs, most=MAX_ROWS),
    )


def write_report(job: Job) -> Summary:
    run = job.settings(ReportRun)
    write_page(take_over(job), run)
    return {"studies": list(run.studies), "files": ["usage.csv", "cost.csv"]}
