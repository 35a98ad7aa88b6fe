"""report.html: the finished studies on one page, which opens without any other file."""

import base64
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader

from snakelm.report.examples import EXAMPLES, FOLDED
from snakelm.report.tables import write_csv
from snakelm.report.usage import usage_rows
from snakelm.runtime.digests import fingerprint
from snakelm.runtime.files import read_json, remove, write_text
from snakelm.runtime.inventory import by_recipe
from snakelm.runtime.store import RESULT, Order, read_result

MAX_ROWS = 300
TEMPLATE = Path(__file__).with_name("page.html")
# Users' names, which stay text even if they look like numbers.
NAMES = (
    *("task", "model", "method", "dataset", "filter", "variant", "agent", "region"),
    *("against", "against_variant", "agent_name"),
)
# Their cells are paths below the results.
LINKS = ("folder", "best_run", "sessions", "grades")
COSTS = {
    "cost.csv": {
        "caption": "Time used",
        "columns": {
            "study": "Study",
            "runs": "Runs",
            "seconds": "Seconds",
            "gpu_hours": "GPU-hours",
        },
        "folded": False,
    },
    "usage.csv": {
        "caption": "Each run, costliest first",
        "columns": {"stage": "Stage", "run": "Run", "attempts": "Attempts", "seconds": "Seconds"}
        | {"gpu_hours": "GPU-hours", "peak_memory_mb": "Memory (MB)", "gpu_type": "GPU"},
        "folded": True,
    },
}


def _text(value: Any, heading: str) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if heading.endswith(("(%)", "(points)")):
        return f"{100 * value:.1f}"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.3g}" if abs(value) < 1000 else f"{value:,.0f}"


def _cell(row: dict[str, Any], column: str, heading: str) -> dict[str, Any]:
    """An interval is shown in the cell of its value."""
    prefix = "" if column == "difference" else f"{column}_"
    low, high = (_text(row.get(prefix + end), heading) for end in ("low", "high"))
    text = _text(row[column], heading)
    return {"heading": heading, "text": text, "spread": low and f"{low} to {high}"} | {
        "is_link": column in LINKS and isinstance(row[column], str)
    }


def _table(path: Path, file: str, how: dict[str, Any], latex: Path) -> dict[str, Any] | None:
    if not path.stat().st_size:
        return None
    table = pd.read_csv(path, dtype=dict.fromkeys(NAMES, str), keep_default_na=False, na_values="")
    columns = {name: heading for name, heading in how["columns"].items() if name in table}
    rows = [[_cell(row, *column) for column in columns.items()] for row in table.to_dict("records")]
    printed = pd.DataFrame(
        {c["heading"]: f"{c['text']} [{c['spread']}]" if c["spread"] else c["text"] for c in row}
        for row in rows
    )
    styled = printed.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    name = file.replace("/", "-").removesuffix("csv") + "tex"
    write_text(latex / name, styled.to_latex(hrules=True))
    shown = {"file": file, "latex": f"latex/{name}", "rows": rows[:MAX_ROWS], "total": len(rows)}
    return how | shown | {"columns": list(columns.values())}


def _study(results: Path, name: str, latex: Path) -> dict[str, Any]:
    found = read_result(results / name)["summary"]
    tables = (_table(results / file, file, how, latex) for file, how in found["tables"].items())
    for figure in found["figures"]:
        figure["data"] = base64.b64encode((results / figure["file"]).read_bytes()).decode()
    examples = results / name / EXAMPLES
    runs = read_json(examples) if examples.exists() else []
    return found | {"tables": list(filter(None, tables)), "runs": runs}


def write_page(
    folder: Path,
    results: Path,
    studies: Sequence[str],
    finished: Collection[str],
    missing: Sequence[dict[str, str]] = (),
    unchecked: Collection[str] = (),
) -> None:
    """Write the page, the cost tables and the LaTeX tables into `folder`."""
    remove(latex := folder / "latex")
    latex.mkdir()
    parts = [
        {"name": name, "unchecked": name in unchecked}
        | (_study(results, name, latex) if name in finished else {})
        for name in studies
    ]
    usage = [row for name in studies if name in finished for row in usage_rows(results, name)]
    usage.sort(key=lambda row: (-row["gpu_hours"], -row["seconds"], row["run"]))
    sums = {
        "runs": ("run", "size"),
        "seconds": ("seconds", "sum"),
        "gpu_hours": ("gpu_hours", "sum"),
    }
    totals = pd.DataFrame(usage).groupby("study", as_index=False).agg(**sums) if usage else None
    write_csv(folder / "usage.csv", usage)
    write_csv(folder / "cost.csv", [] if totals is None else totals.to_dict("records"))
    costs = filter(None, (_table(folder / file, file, how, latex) for file, how in COSTS.items()))
    pages = Environment(loader=FileSystemLoader(TEMPLATE.parent), autoescape=True)
    page = pages.get_template(TEMPLATE.name).render(
        studies=parts, missing=missing, costs=costs, folded=FOLDED
    )
    write_text(folder / "report.html", page)


def write_interim_page(
    results: Path, studies: Sequence[str], checked: Collection[str], unfinished: Sequence[Order]
) -> None:
    """For a Snakemake that failed, or whose targets were only the `checked` studies."""
    stored, missing = by_recipe(str(results)) if unfinished else {}, []
    for order in unfinished:
        runs = stored.get(fingerprint(order["recipe"]), [])
        if order["stored"] and not any(run.state == "finished" for run in runs):
            state = {"state": runs[0].state, "detail": runs[0].detail} if runs else {}
            missing.append(
                {"name": f"{order['stage']} {order['label']}", "state": "waiting"} | state
            )
    stale = {order["stage"].removeprefix("tabulate_") for order in unfinished}
    finished = [name for name in set(studies) - stale if (results / name / RESULT).exists()]
    # Without its result, the report's own rule is due.
    remove(results / RESULT)
    write_page(results, results, studies, finished, missing, set(finished) - set(checked))
