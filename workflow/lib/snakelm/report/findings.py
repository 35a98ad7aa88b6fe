"""What a study hands to the report: its answer, its warnings, and the files that bear them out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from snakelm.report.statistics import ALPHA
from snakelm.report.tables import write_csv
from snakelm.runtime.job import Job, Summary

# Names are users' text, in which a dollar sign is a dollar sign. TrueType is what journals ask for.
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "pdf.fonttype": 42,
        "font.size": 9,
        "svg.hashsalt": "snakelm",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
)


@dataclass(frozen=True)
class Shown:
    """A table on the page. A heading ending in `(%)` or `(points)` shows a share times 100."""

    caption: str
    # Column -> its heading.
    columns: Mapping[str, str]
    folded: bool = True


PAIRED_COLUMNS = {"wins": "Wins", "ties": "Ties", "losses": "Losses", "p_holm": "p, corrected"}


def panels(count: int, height: float = 2.8) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(6.0, 3.3 * count), height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def save_figure(job: Job, name: str, figure: Figure, caption: str) -> dict[str, str]:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(job.output(f"{name}_pdf"), metadata={"CreationDate": None})
    figure.savefig(job.output(f"{name}_svg"), metadata={"Date": None})
    return {"file": job.within_results(job.spec["outputs"][f"{name}_svg"]), "caption": caption}


def with_interval(value: float, low: float, high: float, form: str, unit: str = "") -> str:
    known = f" (95% interval {low:{form}} to {high:{form}})" if low == low else ""
    return f"{value:{form}}{unit}{known}"


def verdict(leader: str, pairs: pd.DataFrame, side: str, form: str, unit: str, scale: float) -> str:
    """Whether `leader` is ahead of its nearest rival. `pairs` compares `side` with `against`."""
    flipped = pairs[pairs["against"] == leader]
    flipped = flipped.assign(
        against=flipped[side], difference=-flipped.difference, low=-flipped.high, high=-flipped.low
    )
    own = pd.concat([pairs[pairs[side] == leader], flipped])
    unclear = own[~((own.p_holm < ALPHA) & (own.difference > 0))]
    rival = (unclear if len(unclear) else own).sort_values("difference").iloc[0]
    value, low, high = (scale * rival[name] + 0.0 for name in ("difference", "low", "high"))
    gap = with_interval(value, low, high, form, unit)
    if not len(unclear):
        return f"It is ahead of the next best, {rival.against}, by {gap}."
    if rival.p_holm < ALPHA:
        return f"But {rival.against} is better on test: the difference is {gap}."
    return f"Against {rival.against} it is too close to call: the difference is {gap}."


def findings(
    job: Job,
    answer: str,
    warnings: Iterable[str],
    tables: Mapping[str, pd.DataFrame],
    shown: Mapping[str, Shown],
    figures: list[dict[str, str]],
) -> Summary:
    """Write the tables that the rule declares. `shown` may also name other rules' tables."""
    for name in tables.keys() & job.spec["outputs"].keys():
        write_csv(job.output(name), tables[name].to_dict("records"))
    study = job.spec["label"]
    files = {*shown, *tables} & job.spec["outputs"].keys() | shown.keys() - tables.keys()
    return {
        "answer": answer,
        "warnings": list(dict.fromkeys(warnings)),
        "figures": figures,
        "tables": {
            f"{study}/{name}.csv": vars(one) for name, one in shown.items() if name in files
        },
        "files": sorted(f"{study}/{name}.csv" for name in files - shown.keys()),
    }
