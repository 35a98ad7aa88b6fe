"""DAPO's dynamic sampling: play further groups in place of those whose returns are all equal."""

from collections.abc import Awaitable, Callable
from math import ceil

from snakelm.rl.task import Groups
from snakelm.train.episodes import Episode


def _teaches(group: list[Episode]) -> bool:
    return len({episode.reward for episode in group} - {None}) > 1


async def play_enough(
    play: Callable[[range], Awaitable[Groups]], wanted: int, spare: int
) -> Groups:
    """Every group that was played: `wanted`, and at most `spare` more."""
    groups = await play(range(wanted))
    while (useful := sum(map(_teaches, groups))) < wanted and len(groups) < wanted + spare:
        # A round lasts as long as its slowest episode, so it is sized to be the last.
        more = ceil((wanted - useful) * len(groups) / max(useful, 1))
        groups += await play(range(len(groups), min(len(groups) + more, wanted + spare)))
    return groups


def most_useful(groups: Groups, wanted: int) -> Groups:
    """The first `wanted` groups with unequal returns, made up with others if they are too few."""
    ranked = sorted(range(len(groups)), key=lambda index: not _teaches(groups[index]))
    return [groups[index] for index in sorted(ranked[:wanted])]
