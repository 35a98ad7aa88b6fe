"""How many episodes each kind of credit needs to reach one success rate in the demo's shop.

The warm start comes from a very careless shopper and steps are small, so that GRPO takes
hundreds of episodes to reach the target. A control has its returns shuffled within each group.
"""

import argparse
import json
from pathlib import Path

from harness import PROJECT, run_workflow

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import yaml
from scipy import stats

from snakelm.config import merge

HARD = {
    "warm_start": {"mistake_rate": 0.7},
    "filters": ["nofilter"],
    "early_stops": False,
    "groups": 4,
    "steps": 32,
    "learning_rate": 6e-5,
    "validate_every": 4,
    "test_episodes": 0,
}
VARIANTS = {
    "grpo": {},
    "gigpo": {"credit": "gigpo"},
    "graph": {"credit": "graph"},
    "shuffled": {"shuffle_rewards": True},
}
TARGET = 0.5


def episodes_needed(curve):
    """Where the validation curve first crosses the target; NaN if it never does."""
    reached = np.flatnonzero(curve.val_success >= TARGET)
    if not len(reached):
        return np.nan
    crossing = curve.iloc[max(reached[0] - 1, 0) : reached[0] + 1]
    return float(np.interp(TARGET, crossing.val_success, crossing.episodes))


def with_interval(values):
    """The geometric mean over seeds, and Student's 95% interval."""
    logs = np.log(values)
    bounds = stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs))
    return dict(zip(("mean", "low", "high"), np.exp([logs.mean(), *bounds]).tolist(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=PROJECT / "results/learning")
    parser.add_argument("--figure", type=Path, default=PROJECT / "docs/webshop-learning.svg")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    webshop = merge(yaml.safe_load((PROJECT / "config/demo.yaml").read_text())["webshop"], HARD)
    webshop |= {"seeds": list(range(arguments.seeds)), "variants": VARIANTS}
    config = {"results": str(arguments.results), "device": "cpu", "webshop": webshop}
    run_workflow(config, "webshop", "--set-threads", "train_shopper=1", "warm_start_shopper=1")
    curves = pd.read_csv(arguments.results / "webshop/curves.csv").dropna(subset="val_success")
    curves = curves.fillna({"episodes": 0})
    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for name, own in curves.groupby("variant", sort=False):
        rates = own.groupby("episodes").val_success
        axes.plot(rates.mean(), label=name)
        axes.fill_between(rates.mean().index, rates.min(), rates.max(), alpha=0.15)
    axes.set(xlabel="training episodes", ylabel="validation success", ylim=(0, 1.02))
    axes.legend()
    figure.savefig(arguments.figure, metadata={"Date": None})
    runs = curves.groupby(["seed", "variant"])
    needed, last = runs.apply(episodes_needed).unstack(), runs.val_success.last().unstack()
    # A run that never got there counts with all its episodes, which is too few.
    least = needed.fillna(curves.episodes.max())
    figures = {
        name: {
            "episodes": with_interval(least[name]),
            "never_reached": int(needed[name].isna().sum()),
            "last_success": last[name].tolist(),
        }
        for name in VARIANTS
    }
    ratios = {name: with_interval(least[name] / least.grpo) for name in ("gigpo", "graph")}
    print(json.dumps({"ratios": ratios, "target": TARGET} | figures))


if __name__ == "__main__":
    main()
