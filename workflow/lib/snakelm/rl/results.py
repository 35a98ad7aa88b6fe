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


def shown(has_variants: bool) -> dict[str, Shown]:
    arm = {"variant": "Variant", "filter": "Filter"} if has_variants else {"filter": "Filter"}
    rival = {"against_variant": "Against", "against": "With filter"}
    return {
        "filters": Shown(
            "Success on the test goals, with 95% intervals over goals and seeds",
            arm | {"seeds": "Seeds", "goals": "Goals", "test_success": "Success (%)"},
            folded=False,
        ),
        "comparisons": Shown(
            "Paired differences on the same goals, with 95% intervals",
            arm
            | (rival if has_variants else {"against": "Against"})
            | {"difference": "Gain (points)"}
            | PAIRED_COLUMNS,
            folded=False,
        ),
        "runs": Shown(
            "Each run",
            arm
            | {"seed": "Seed", "steps_done": "Steps", "best_step": "Best step"}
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


def read_curve(folder: Path, gpus: int) -> pd.DataFrame:
    names = {
        "val-env/success": "val_success",
        "train/success": "train_success",
        "train/failed": "train_failed",
        "train/episodes": "episodes",
        "rollout/filter_kept_count": "kept_groups",
        "actor/entropy": "entropy",
    }
    rows = pd.DataFrame(read_jsonl(folder / "metrics.jsonl")).groupby("step").last()
    # Without the task's name.
    rows.columns = rows.columns.str.replace(r"^(val-env|train)/\w+/", r"\1/", regex=True)
    hours = rows.reindex(columns=["timing_s/train_total"]).iloc[:, 0].fillna(0) / 3600
    times = pd.DataFrame({"hours": hours, "gpu_hours": hours * gpus})
    return times.join(rows.reindex(columns=list(names)).rename(columns=names)).reset_index()


def _estimate(values: pd.Series, step: float = 0.0) -> Estimate:
    return Estimate.of(values.groupby("goal").mean(), values.groupby("seed").mean(), step)


def compare_arms(outcomes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`outcomes` has a row for each arm, seed and goal. An arm is a variant with a filter."""
    grid = outcomes.pivot_table("success", ["seed", "goal"], "arm", sort=False)
    arms, pairs = [], []
    for arm in outcomes[["arm", "filter", "variant"]].drop_duplicates().to_dict("records"):
        rate = _estimate(own := grid[arm["arm"]].dropna())
        low, high = rate.rate_interval(len(own))
        arm |= {"seeds": len(own) // rate.units, "goals": rate.units, "test_success": rate.mean}
        arms.append(arm | {"test_success_low": low, "test_success_high": high})
    for first, second in combinations(grid.columns, 2):
        gains = (grid[second] - grid[first]).dropna()
        tested = difference(_estimate(gains, step=1), gains.groupby("goal").mean(), 1)
        pairs.append({"arm": second, "against": first} | tested)
    table = pd.DataFrame(pairs)
    return pd.DataFrame(arms), table.assign(p_holm=holm(table.p)) if pairs else table


def spelt_out(pairs: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """With each side's variant and filter in place of its arm."""
    if not len(pairs):
        return pairs
    arms = runs.groupby("arm").first()
    sides = {
        "filter": pairs.arm.map(arms["filter"]),
        "against": pairs.against.map(arms["filter"]),
        "variant": pairs.arm.map(arms.variant),
        "against_variant": pairs.against.map(arms.variant),
    }
    return pd.DataFrame(sides).join(pairs.drop(columns=["arm", "against"]))


def answer(runs: pd.DataFrame, arms: pd.DataFrame, pairs: pd.DataFrame) -> str:
    if not len(arms):
        means = runs.groupby("arm", sort=False).val_success.mean()
        return (
            f"No test goal was played, so it is too close to call. At the last validation, "
            f"{means.idxmax()} succeeded on {means.max():.0%} of the goals."
        )
    best = arms.loc[arms.test_success.idxmax()]
    bounds = best.test_success, best.test_success_low, best.test_success_high
    rate = with_interval(*bounds, ".0%", " of the test goals")
    said, own = f"With {best.arm}, the agent succeeds on {rate}.", runs[runs.arm == best.arm]
    if len(pairs):
        return f"{said} {verdict(best.arm, pairs, 'arm', '.1f', ' points', 100)}"
    if not own.steps_done.any():
        return f"{said} It was not trained."
    start, end = own.val_success_start.mean(), own.val_success.mean()
    return f"{said} Training took validation success from {start:.0%} to {end:.0%}."


def warnings(runs: pd.DataFrame, curves: pd.DataFrame) -> Iterator[str]:
    in_training = curves.groupby(["arm", "seed"]).train_failed.mean()
    for run in runs.to_dict("records"):
        name = f"{run['arm']} with seed {run['seed']}"
        if isinstance(run["stop_reason"], str):
            yield f"{name} collapsed, and stopped early: {run['stop_reason'].replace('_', ' ')}."
        if run["steps_done"] and not (run["updates"] and run["best_step"]):
            yield f"{name} never did better than at its start, so its model is untrained by GRPO."
        if (share := in_training[run["arm"], run["seed"]]) > 0:
            yield f"{name}: {share:.1%} of training episodes met an error, and were left out."
        for split, column in (("validation", "val_failed"), ("test", "test_failed")):
            if (share := run.get(column, 0)) > 0:
                yield f"{name}: {share:.1%} of {split} episodes met an error, and count as lost."
    if runs.seed.nunique() == 1:
        yield "There is one seed, so the intervals leave out how much training varies."


def draw_curves(curves: pd.DataFrame, across: str, columns: dict[str, str]) -> Figure:
    figure, row = panels(len(columns))
    for axes, (column, label) in zip(row, columns.items(), strict=True):
        for name, own in curves.groupby("arm", sort=False):
            steps = own.dropna(subset=column).groupby("step")
            places, values = steps[across].mean(), steps[column]
            axes.plot(places, values.mean(), ".-", markersize=3, label=name)
            axes.fill_between(places, values.min(), values.max(), alpha=0.15)
        axes.set(xlabel=across.replace("gpu_", "GPU-"), ylabel=label)
        axes.locator_params(axis="x", integer=across == "step")
    return figure
