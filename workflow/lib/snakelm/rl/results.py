"""The tables, figures and answer of a study of RL runs."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from snakelm.report.findings import PAIRED_COLUMNS, Shown, panels, verdict, with_interval
from snakelm.report.statistics import Estimate, difference, holm, wilson_interval
from snakelm.report.tables import Row
from snakelm.runtime.files import read_jsonl
from snakelm.runtime.job import Summary

SHOWN = {
    "filters": Shown(
        "Each filter on the test goals, with 95% intervals over goals and seeds",
        {"filter": "Filter", "seeds": "Seeds", "goals": "Goals", "test_success": "Success (%)"},
        folded=False,
    ),
    "comparisons": Shown(
        "Paired differences on the same goals, with 95% intervals",
        {"filter": "Filter", "against": "Against", "difference": "Gain (points)"} | PAIRED_COLUMNS,
        folded=False,
    ),
    "runs": Shown(
        "Each run",
        {"filter": "Filter", "seed": "Seed", "steps_done": "Steps", "best_step": "Best step"}
        | {"val_success_start": "Validation at the start (%)"}
        | {"val_success_best": "Validation at its best (%)", "test_success": "Test success (%)"}
        | {"total_seconds": "Seconds", "folder": "Model and episodes"},
    ),
}


def with_test_intervals(summary: Summary) -> Row:
    return summary | {
        f"{name}_{end}": bound
        for name, rate in summary.items()
        if name.startswith("test_success")
        for end, bound in zip(
            ("low", "high"), wilson_interval(rate, summary["test_episodes"]), strict=True
        )
    }


def read_curve(folder: Path, task: str, gpus: int) -> pd.DataFrame:
    names = {
        f"val-env/{task}/success": "val_success",
        f"train/{task}/success": "train_success",
        "rollout/filter_kept_count": "kept_groups",
        "actor/entropy": "entropy",
    }
    rows = pd.DataFrame(read_jsonl(folder / "metrics.jsonl")).groupby("step").last()
    hours = rows.reindex(columns=["timing_s/train_total"]).iloc[:, 0].fillna(0) / 3600
    times = pd.DataFrame({"hours": hours, "gpu_hours": hours * gpus})
    return times.join(rows.reindex(columns=list(names)).rename(columns=names)).reset_index()


def _estimate(values: pd.Series, step: float = 0.0) -> Estimate:
    return Estimate.of(values.groupby("goal").mean(), values.groupby("seed").mean(), step)


def compare_filters(outcomes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`outcomes` has a row for each filter, seed and goal."""
    grid, filters, pairs = (
        outcomes.pivot_table("success", ["seed", "goal"], "filter", sort=False),
        [],
        [],
    )
    for name, own in grid.items():
        rate = _estimate(own)
        low, high = rate.rate_interval(len(own))
        sizes = {"filter": name, "seeds": len(own) // rate.units, "goals": rate.units}
        filters.append(
            sizes | {"test_success": rate.mean, "test_success_low": low, "test_success_high": high}
        )
    for first, second in combinations(grid.columns, 2):
        gains = grid[second] - grid[first]
        tested = difference(_estimate(gains, step=1), gains.groupby("goal").mean(), 1)
        pairs.append({"filter": second, "against": first} | tested)
    table = pd.DataFrame(pairs)
    return pd.DataFrame(filters), table.assign(p_holm=holm(table.p)) if pairs else table


def answer(runs: pd.DataFrame, filters: pd.DataFrame, pairs: pd.DataFrame) -> str:
    if not len(filters):
        means = runs.groupby("filter", sort=False).val_success.mean()
        return (
            f"No test goal was played, so it is too close to call. At the last validation, "
            f"{means.idxmax()} succeeded on {means.max():.0%} of the goals."
        )
    best = filters.loc[filters.test_success.idxmax()]
    bounds = best.test_success, best.test_success_low, best.test_success_high
    rate = with_interval(*bounds, ".0%", " of the test goals")
    said = f"With {best['filter']}, the agent succeeds on {rate}."
    if len(pairs):
        return f"{said} {verdict(best['filter'], pairs, 'filter', '.1f', ' points', 100)}"
    start, end = runs.val_success_start.mean(), runs.val_success.mean()
    return f"{said} Training took validation success from {start:.0%} to {end:.0%}."


def warnings(runs: pd.DataFrame) -> Iterator[str]:
    for run in runs.to_dict("records"):
        name = f"{run['filter']} with seed {run['seed']}"
        if isinstance(run["stop_reason"], str):
            yield f"{name} collapsed, and stopped early: {run['stop_reason'].replace('_', ' ')}."
        if not run["updates"] or not run["best_step"]:
            yield f"{name} never did better than at its start, so its model is untrained by GRPO."
    if runs.seed.nunique() == 1:
        yield "There is one seed, so the intervals leave out how much training varies."


def draw_curves(curves: pd.DataFrame, across: str, columns: dict[str, str]) -> Figure:
    figure, row = panels(len(columns))
    for axes, (column, label) in zip(row, columns.items(), strict=True):
        for name, own in curves.groupby("filter", sort=False):
            steps = own.dropna(subset=column).groupby("step")
            places, values = steps[across].mean(), steps[column]
            axes.plot(places, values.mean(), ".-", markersize=3, label=name)
            axes.fill_between(places, values.min(), values.max(), alpha=0.15)
        axes.set(xlabel=across.replace("gpu_", "GPU-"), ylabel=label)
        axes.locator_params(axis="x", integer=across == "step")
    return figure
