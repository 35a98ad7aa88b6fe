"""Play many episodes of a task at once. None waits for another between turns."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from snakelm.llm.engine import Engine, Generation, Sampling, gather
from snakelm.llm.failures import FailureLimit
from snakelm.llm.seeds import derive_seed
from snakelm.rl.environment import Speaker
from snakelm.train.episodes import Episode

Groups = list[list[Episode]]


@dataclass(frozen=True)
class Task:
    # As it stands in the names of metrics.
    name: str
    # The episode metrics that are reported, `success` among them.
    rates: Sequence[str]
    # Split -> the seed of its first case.
    first_seeds: Mapping[str, int]
    # Plays one episode of a split and a seed.
    episode: Callable[[str, int, Speaker], Awaitable[Episode]]
    max_failure_rate: float = 0.0

    async def play(
        self, engine: Engine, split: str, cases: range, samples: int, how: Sampling
    ) -> Groups:
        """`samples` episodes of each of a split's `cases`, with draws derived from `how.seed`."""
        failures = FailureLimit(f"{split} episodes", len(cases) * samples, self.max_failure_rate)

        async def episode(group: int, sample: int) -> Episode:
            async def speak(context: list[int], turn: int) -> Generation:
                seed = derive_seed(how.seed, group, sample, turn)
                return await engine.generate(context, replace(how, seed=seed, route=group))

            played = await self.episode(split, self.first_seeds[split] + cases[group], speak)
            failures.count(played.error)
            return played

        return await gather(
            gather(episode(group, sample) for sample in range(samples))
            for group in range(len(cases))
        )


def comparable(groups: Groups) -> Groups:
    """Without the episodes that failed, and without any that failures have left alone."""
    scored = ([episode for episode in group if episode.reward is not None] for group in groups)
    return [
        own for own, group in zip(scored, groups, strict=True) if len(own) >= min(2, len(group))
    ]


def episode_means(groups: Groups, prefix: str) -> dict[str, float]:
    by_name: dict[str, list[float]] = {}
    for episode in (episode for group in groups for episode in group):
        for name, value in episode.metrics.items():
            by_name.setdefault(name, []).append(value)
    solved = [any(episode.metrics["success"] for episode in group) for group in groups]
    means = {f"pass@{len(groups[0])}": float(np.mean(solved))}
    for name, listed in by_name.items():
        values = np.array(listed)
        means[name] = float(values.mean())
        if values.any():
            means[f"non-zero/{name}"] = float(values[values != 0].mean())
    return {f"{prefix}/{name}": value for name, value in means.items()}
