"""Seconds that step credit adds to a step, at the default 128 episodes and at ten times that.

Episodes have 15 turns of 200 tokens, and wander among 20 states.
"""

import json
import random
from time import perf_counter

import harness  # noqa: F401

from snakelm.rl.credit import with_credit
from snakelm.rl.settings import Grpo
from snakelm.train.episodes import Episode, Move, Segment

TURNS, TOKENS, STATES = 15, 200, 20


def episode(draws):
    states, won = [str(draws.randrange(STATES)) for _ in range(TURNS + 1)], draws.random() < 0.5
    moves = [
        Move(states[turn], states[turn + 1], float(won and turn == TURNS - 1), TOKENS)
        for turn in range(TURNS)
    ]
    segment = Segment([], list(range(TURNS * TOKENS)))
    return Episode([segment], float(won), {"success": won}, moves=moves)


def seconds(credit, groups, size):
    draws, settings = random.Random(0), Grpo(credit=credit)
    played = [[episode(draws) for _ in range(size)] for _ in range(groups)]
    started = perf_counter()
    for group in played:
        with_credit(group, settings, 1.0)
    return perf_counter() - started


if __name__ == "__main__":
    shapes = (16, 8), (160, 8), (16, 80)
    timed = {
        credit: {f"{groups}x{size}": seconds(credit, groups, size) for groups, size in shapes}
        for credit in ("gigpo", "graph")
    }
    print(json.dumps(timed))
