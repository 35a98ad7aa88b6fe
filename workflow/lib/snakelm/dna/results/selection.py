"""Learning rates and models are chosen by their mean score on dev, and never by test."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from snakelm.dna.models.objective import Objective
from snakelm.runtime.store import read_result

AXES = ["task", "model", "learning_rate", "seed"]
NONE = -1


def read_runs(folders: Iterable[Path]) -> pd.DataFrame:
    rows = []
    for folder in folders:
        result = read_result(folder)
        scores = dict(result["summary"])
        metric = Objective.of(scores.pop("task_check")).metric
        # A probe has no rate and no seed.
        axes = {axis: result["settings"].get(axis, NONE) for axis in AXES}
        first = dict.fromkeys(["dev_mcc", "test_mcc"])
        own = {f"{split}_score": scores[f"{split}_{metric}"] for split in ("dev", "test")}
        named = {"metric": metric} | own | {"name": result["title"], "folder": folder}
        rows.append(axes | first | scores | named)
    return pd.DataFrame(rows)


def _best(runs: pd.DataFrame, within: list[str], among: str) -> pd.DataFrame:
    """The runs of the `among` with the best mean on dev. Of equals, the first is taken."""
    means = runs.groupby([*within, among], sort=False).dev_score.transform("mean")
    leaders = runs.loc[means.groupby([runs[column] for column in within]).idxmax()]
    return runs.merge(leaders[[*within, among]])


def for_each_seed(runs: pd.DataFrame) -> pd.DataFrame:
    """With each probe once for every seed, as it would come out the same."""
    seeds = [seed for seed in runs.seed.unique() if seed != NONE] or [NONE]
    listed = runs.assign(seed=[seeds if seed == NONE else [seed] for seed in runs.seed])
    return listed.explode("seed", ignore_index=True).astype({"seed": int})


def at_chosen_rates(runs: pd.DataFrame) -> pd.DataFrame:
    return _best(runs, ["task", "model"], "learning_rate")


def selected_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """For each task, the best seed of the best model at its best rate."""
    return _best(_best(at_chosen_rates(runs), ["task"], "model"), ["task"], "seed")
