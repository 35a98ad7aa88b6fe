"""Learning rates and models are chosen by mean dev MCC, and never by test."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from snakelm.runtime.store import read_result

AXES = ["task", "model", "learning_rate", "seed"]


def read_runs(folders: Iterable[Path]) -> pd.DataFrame:
    rows = []
    for folder in folders:
        result = read_result(folder)
        scores = {name: value for name, value in result["summary"].items() if name != "task_check"}
        axes = {axis: result["settings"][axis] for axis in AXES}
        first = dict.fromkeys(["dev_mcc", "test_mcc"])
        rows.append(axes | first | scores | {"name": result["title"], "folder": folder})
    return pd.DataFrame(rows)


def _best(runs: pd.DataFrame, within: list[str], among: str) -> pd.DataFrame:
    """The runs of the `among` with the best mean on dev. Of equals, the first is taken."""
    means = runs.groupby([*within, among], sort=False).dev_mcc.transform("mean")
    leaders = runs.loc[means.groupby([runs[column] for column in within]).idxmax()]
    return runs.merge(leaders[[*within, among]])


def at_chosen_rates(runs: pd.DataFrame) -> pd.DataFrame:
    return _best(runs, ["task", "model"], "learning_rate")


def selected_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """For each task, the best seed of the best model at its best rate."""
    return _best(_best(at_chosen_rates(runs), ["task"], "model"), ["task"], "seed")
