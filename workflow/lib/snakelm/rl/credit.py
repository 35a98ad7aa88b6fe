"""An advantage for each turn, from comparing the turns of a group that leave the same state.

`gigpo` is by Feng et al. (arXiv 2505.10978); `graph` follows the description of GraphGPO.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice, repeat

from snakelm.rl.filters import advantages
from snakelm.rl.settings import Grpo
from snakelm.train.episodes import Episode

# No state's digest is this short.
SUCCESS = "success"
# A value for each turn of each episode.
ByTurn = list[list[float]]


def _returns(episode: Episode, discount: float) -> list[float]:
    rewards = (move.reward for move in reversed(episode.moves))
    return list(accumulate(rewards, lambda later, reward: reward + discount * later))[::-1]


def _destinations(episode: Episode) -> list[str | None]:
    *earlier, last = (move.reached for move in episode.moves)
    return [*earlier, SUCCESS if episode.metrics["success"] else last]


def _distances(group: Sequence[Episode]) -> dict[str | None, int]:
    """The fewest observed turns from each state to a success, where there is such a way."""
    ways_in = defaultdict(list)
    for episode in group:
        for move, reached in zip(episode.moves, _destinations(episode), strict=True):
            ways_in[reached].append(move.state)
    found: dict[str | None, int] = {SUCCESS: 0}
    queue = deque([SUCCESS])
    while queue:
        reached = queue.popleft()
        for state in ways_in[reached]:
            if state not in found:
                found[state] = found[reached] + 1
                queue.append(state)
    return found


def _nearness(group: Sequence[Episode], settings: Grpo) -> ByTurn:
    distance = _distances(group)
    wins = [episode.moves[-1].reward for episode in group if episode.metrics["success"]]
    # A success is worth something even where every reward is a cost.
    prize = max((reward for reward in wins if reward > 0), default=1.0)

    def worth(state: str, reached: str | None) -> float:
        if reached not in distance:
            return 0.0
        # Dividing cancels a factor that a state's turns share, and far from a success that factor
        # would sink their differences below the divisor's epsilon.
        shared = distance[state] * settings.divide_by_std
        return prize * settings.graph_decay ** (distance[reached] + 1 - shared)

    return [
        [worth(move.state, to) for move, to in zip(one.moves, _destinations(one), strict=True)]
        for one in group
    ]


def step_advantages(group: Sequence[Episode], settings: Grpo) -> ByTurn:
    if settings.credit == "graph":
        values = _nearness(group, settings)
    else:
        values = [_returns(episode, settings.discount) for episode in group]
    leaving = defaultdict(list)
    for episode, own in zip(group, values, strict=True):
        for move, value in zip(episode.moves, own, strict=True):
            leaving[move.state].append(value)
    compared = {
        state: iter(advantages(own, settings.divide_by_std) if len(own) > 1 else [0.0])
        for state, own in leaving.items()
    }
    return [[next(compared[move.state]) for move in episode.moves] for episode in group]


def with_credit(group: Sequence[Episode], settings: Grpo, scale: float) -> list[Episode]:
    """The episodes, with each turn's advantage on its tokens."""
    if settings.credit == "episode":
        return list(group)
    credited, weight = [], scale * settings.credit_weight
    for episode, own in zip(group, step_advantages(group, settings), strict=True):
        by_token = chain.from_iterable(
            repeat(weight * value, move.tokens)
            for move, value in zip(episode.moves, own, strict=True)
        )
        segments = [
            replace(segment, credit=list(islice(by_token, len(segment.trained))))
            for segment in episode.segments
        ]
        credited.append(replace(episode, segments=segments))
    return credited
