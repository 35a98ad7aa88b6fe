"""What the RL loop needs of a task."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from snakelm.llm.engine import Engine, Sampling
from snakelm.train.episodes import Episode

Groups = list[list[Episode]]


class Task(Protocol):
    # As it stands in the names of metrics.
    name: str
    # The episode metrics that are reported, `success` among them.
    rates: Sequence[str]

    async def play(
        self, engine: Engine, split: str, cases: range, samples: int, how: Sampling
    ) -> Groups:
        """`samples` episodes of each of a split's `cases`, with seeds derived from `how.seed`."""


def episode_means(groups: Groups, prefix: str) -> dict[str, float]:
    episodes = [episode for group in groups for episode in group]
    solved = [any(episode.metrics["success"] for episode in group) for group in groups]
    means = {f"pass@{len(groups[0])}": float(np.mean(solved))}
    for name in episodes[0].metrics:
        values = np.array([episode.metrics[name] for episode in episodes])
        means[name] = float(values.mean())
        if values.any():
            means[f"non-zero/{name}"] = float(values[values != 0].mean())
    return {f"{prefix}/{name}": value for name, value in means.items()}
