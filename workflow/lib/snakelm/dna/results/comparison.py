"""How sure the scores are, given other seeds and other rows, and which differences are real."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from snakelm.dna.models import metrics
from snakelm.dna.results.selection import selected_runs
from snakelm.report.statistics import Estimate, difference, holm

RESAMPLES = 2000
TIED_WITHIN = 1e-6
# How far one changed prediction moves its row's value, when classes are balanced.
ROW_STEP = 2.0


def rows_by_model(runs: pd.DataFrame, split: str) -> dict[str, np.ndarray]:
    """Of one task: the part of each row, or block of rows, in each model's mean score."""
    metric = runs.metric.iloc[0]

    def of_run(folder: object) -> np.ndarray:
        file = f"{folder}/predictions-{split}.csv"
        if metric == "mcc":
            table = pd.read_csv(file, usecols=["label", "predicted"])
            return metrics.mcc_by_row(table.label.to_numpy(), table.predicted.to_numpy())
        score = partial(metrics.over_columns, getattr(metrics, metric))
        return metrics.by_block(score, *np.hsplit(pd.read_csv(file).to_numpy(), 2))

    models = runs.groupby("model", sort=False).folder
    return {str(name): np.mean(list(map(of_run, own.unique())), 0) for name, own in models}


def _step(runs: pd.DataFrame) -> float:
    """A block's value is smooth, and needs no imagined outliers."""
    return ROW_STEP * (runs.metric.iloc[0] == "mcc")


def _grid(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    return runs.pivot_table(score, ["task", "seed"], "model", sort=False)


def summarise(runs: pd.DataFrame, test_rows: dict[str, dict[str, np.ndarray]]) -> pd.DataFrame:
    """`runs` are those at the chosen rates."""
    selected, rows = selected_runs(runs).set_index("task").model, []
    for (task, model), seeds in runs.groupby(["task", "model"], sort=False):
        row = {"task": task, "model": model, "learning_rate": seeds.learning_rate.iloc[0]}
        row |= {"seeds": len(seeds), "metric": seeds.metric.iloc[0]}
        for name in ("dev_score", "test_score"):
            row |= {name: seeds[name].mean(), f"{name}_sd": seeds[name].std()}
        estimate = Estimate.of(test_rows[task][model], seeds.test_score, _step(seeds))
        row["test_score_low"], row["test_score_high"] = estimate.interval(-1, 1)
        best = seeds.folder[seeds.dev_score.idxmax()]
        rows.append(row | {"selected": model == selected[task], "best_run": best})
    return pd.DataFrame(rows)


def rank_models(runs: pd.DataFrame) -> pd.DataFrame:
    """How often each model leads on dev, alone or not, as tasks, seeds and rows are drawn anew."""
    draws, by_task = np.random.default_rng(0), []
    for _, own in runs.groupby("task", sort=False):
        rows = np.array(list(rows_by_model(own, "dev").values()))
        seeds = _grid(own, "dev_score").to_numpy()
        spread = np.atleast_2d(np.cov(rows, bias=True)) / rows.shape[1]
        noise = draws.multivariate_normal(np.zeros(len(rows)), spread, RESAMPLES)
        by_task.append(
            seeds[draws.integers(len(seeds), size=(RESAMPLES, len(seeds)))].mean(1) + noise
        )
    picks = draws.integers(len(by_task), size=(len(by_task), RESAMPLES))
    means = np.array(by_task)[picks, np.arange(RESAMPLES)].mean(0)
    leading = means >= means.max(1, keepdims=True) - TIED_WITHIN
    alone = leading.sum(1, keepdims=True) == 1
    models = runs.groupby("model", sort=False, as_index=False).agg(
        tasks=("task", "nunique"),
        dev_score=("dev_score", "mean"),
        test_score=("test_score", "mean"),
    )
    return models.assign(
        chosen_share=(leading & alone).mean(0),
        tied_share=(leading & ~alone).mean(0),
        selected=models.index == models.dev_score.idxmax(),
    )


def compare_models(runs: pd.DataFrame, test_rows: dict[str, dict[str, np.ndarray]]) -> pd.DataFrame:
    """Test scores. Holm's correction is over the rows for all tasks, and apart over the others."""
    grid, overall, by_task = _grid(runs, "test_score"), [], []
    for first, second in combinations(grid.columns, 2):
        gains, names = grid[second] - grid[first], {"model": second, "against": first}
        for task, rows in test_rows.items():
            gain = Estimate.of(
                rows[second] - rows[first], gains[task], _step(runs[runs.task == task])
            )
            counted = {"unit": "seeds", "pairs": len(gains[task])}
            by_task.append({"task": task} | names | counted | difference(gain, gains[task], 2))
        tasks = gains.groupby("task").mean()
        if len(tasks) == 1:
            overall.append(by_task[-1] | {"task": "all"})
            continue
        tested = difference(Estimate.of(tasks, gains.groupby("seed").mean()), tasks, 2)
        tested["p_wilcoxon"] = wilcoxon(tasks).pvalue if tasks.any() else 1.0
        overall.append({"task": "all"} | names | {"unit": "tasks", "pairs": len(tasks)} | tested)
    families = [pd.DataFrame(rows) for rows in (overall, by_task) if rows]
    corrected = [family.assign(p_holm=holm(family.p)) for family in families]
    return pd.concat(corrected, ignore_index=True) if corrected else pd.DataFrame()
