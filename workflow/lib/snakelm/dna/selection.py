"""Choose and compare. Learning rates and models are chosen by mean dev MCC, and never by test."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean, stdev

import numpy as np

from snakelm.report.statistics import holm, mean_interval, paired_t, signed_rank
from snakelm.report.tables import Row, group_by
from snakelm.runtime.job import Summary

AXES = ("task", "model", "learning_rate", "seed")
SCORES = ("dev_mcc", "test_mcc")
RESAMPLES = 2000


def run_row(result: Summary) -> Row:
    scores = {name: value for name, value in result["summary"].items() if name != "task_check"}
    return {axis: result["settings"][axis] for axis in AXES} | dict.fromkeys(SCORES) | scores


def best(rows: Iterable[Row]) -> Row:
    return max(rows, key=lambda row: row["dev_mcc"])


def at_chosen_rates(runs: list[Row]) -> dict[tuple[str, ...], list[Row]]:
    """For each task and model, its seeds at the learning rate that did best on dev."""
    return {
        key: max(
            group_by(own, "learning_rate").values(),
            key=lambda seeds: fmean(s["dev_mcc"] for s in seeds),
        )
        for key, own in group_by(runs, "task", "model").items()
    }


def summarise(runs: list[Row]) -> list[Row]:
    rows = []
    for (task, model), seeds in at_chosen_rates(runs).items():
        row = {
            "task": task,
            "model": model,
            "learning_rate": seeds[0]["learning_rate"],
            "seeds": len(seeds),
        }
        for name in SCORES:
            values = [seed[name] for seed in seeds]
            row |= {name: fmean(values), f"{name}_sd": stdev(values) if len(values) > 1 else None}
        rows.append(row | {"best_run": best(seeds)["folder"]})
    for models in group_by(rows, "task").values():
        for row in models:
            row["selected"] = row is best(models)
    return rows


def _grid(runs: list[Row], score: str) -> tuple[list[str], list[str], np.ndarray]:
    """Tasks, models, and the scores by task, model and seed."""
    chosen = at_chosen_rates(runs)
    tasks, models = (list(dict.fromkeys(names)) for names in zip(*chosen, strict=True))
    return (
        tasks,
        models,
        np.array([[[s[score] for s in chosen[t, m]] for m in models] for t in tasks]),
    )


def rank_models(runs: list[Row]) -> list[Row]:
    """`chosen_share` is how often a model leads on dev when tasks and seeds are resampled."""
    (tasks, models, dev), test = _grid(runs, "dev_mcc"), _grid(runs, "test_mcc")[2]
    draws, seeds = np.random.default_rng(0), dev.shape[2]
    picked_tasks = draws.integers(len(tasks), size=(RESAMPLES, len(tasks), 1))
    picked_seeds = draws.integers(seeds, size=(RESAMPLES, len(tasks), seeds))
    means = dev.transpose(0, 2, 1)[picked_tasks, picked_seeds].mean((1, 2))
    leading = means == means.max(1, keepdims=True)
    shares = (leading / leading.sum(1, keepdims=True)).mean(0)
    rows = [
        {
            "model": model,
            "tasks": len(tasks),
            "dev_mcc": float(dev[:, n].mean()),
            "test_mcc": float(test[:, n].mean()),
        }
        | {"chosen_share": float(shares[n]) if len(tasks) * seeds > 1 else None}
        for n, model in enumerate(models)
    ]
    return [row | {"selected": row is best(rows)} for row in rows]


def paired(differences: Sequence[float] | np.ndarray, unit: str) -> Row:
    """Over tasks, Wilcoxon's test; over the few seeds of one task, the t-test."""
    low, high = mean_interval(differences)
    test = signed_rank if unit == "tasks" else paired_t
    counted = {
        "unit": unit,
        "pairs": len(differences),
        "wins": int(np.sum(np.array(differences) > 0)),
    }
    return counted | {
        "difference": fmean(differences),
        "low": low,
        "high": high,
        "p": test(differences),
    }


def compare_models(runs: list[Row]) -> list[Row]:
    """Test MCC. Holm's correction is over the rows of one unit."""
    tasks, models, test = _grid(runs, "test_mcc")
    overall, by_task = list[Row](), list[Row]()
    for first, second in combinations(range(len(models)), 2):
        gains = test[:, second] - test[:, first]
        names = {"model": models[second], "against": models[first]}
        overall.append({"task": "all"} | names | paired(gains.mean(1), "tasks"))
        by_task += [
            {"task": task} | names | paired(own, "seeds")
            for task, own in zip(tasks, gains, strict=True)
        ]
    return [
        row | {"p_holm": p}
        for family in (overall, by_task)
        for row, p in zip(family, holm([row["p"] for row in family]), strict=True)
    ]
