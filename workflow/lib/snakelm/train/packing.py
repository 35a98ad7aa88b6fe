"""Lay episodes end to end with no padding, computing each shared prefix once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
import torch
from torch import Tensor

from snakelm.train.episodes import Episode, Segment


@dataclass(frozen=True)
class Branch:
    """The part of one segment that no earlier segment of the pack shares."""

    # The pack rows of the whole segment, and how many of the first ones are shared.
    rows: Tensor
    shared: int
    # Its own positions whose next token is trained, here or in a later segment, as runs.
    read: list[range]


@dataclass(frozen=True)
class Pack:
    tokens: Tensor
    positions: Tensor
    branches: list[Branch]
    # For each row, one past the last row whose path holds it.
    ends: Tensor
    read_rows: Tensor
    # For each trained token: its id, its place in `read_rows`, its episode, the sampler's view,
    # and its turn's own advantage.
    targets: Tensor
    sources: Tensor
    episodes: Tensor
    sampled_logprobs: Tensor
    credit: Tensor


def _runs(flags: np.ndarray, offset: int) -> list[range]:
    edges = offset + np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(start, end) for start, end in edges.reshape(-1, 2).tolist()]


@dataclass(frozen=True)
class _Item:
    episode: int
    segment: Segment
    # Up to the last trained token, which is predicted but never read.
    inputs: np.ndarray

    @property
    def credit(self) -> list[float]:
        return self.segment.credit or [0.0] * len(self.segment.trained)


def _shared_length(first: np.ndarray, second: np.ndarray) -> int:
    size = min(len(first), len(second))
    differences = np.flatnonzero(first[:size] != second[:size])
    return int(differences[0]) if len(differences) else size


def _build(items: list[_Item], device: torch.device) -> Pack:
    tokens, positions, paths, size = [], [], [], 0
    previous_inputs = rows = np.zeros(0, np.int64)
    for item in items:
        shared = _shared_length(previous_inputs, item.inputs)
        own = len(item.inputs) - shared
        rows = np.concatenate([rows[:shared], np.arange(size, size + own)])
        tokens.append(item.inputs[shared:])
        positions.append(np.arange(shared, shared + own))
        paths.append((rows, shared))
        previous_inputs, size = item.inputs, size + own
    predicting = [
        rows[np.array(item.segment.trained) - 1]
        for item, (rows, _) in zip(items, paths, strict=True)
    ]
    read_rows, sources = np.unique(np.concatenate(predicting), return_inverse=True)
    is_read = np.zeros(size, bool)
    is_read[read_rows] = True
    ends = np.zeros(size, np.int64)
    for rows, _ in paths:
        ends[rows] = np.maximum(ends[rows], rows[-1] + 1)

    def tensor(values: object) -> Tensor:
        return torch.as_tensor(values, device=device)

    return Pack(
        tokens=tensor(np.concatenate(tokens)),
        positions=tensor(np.concatenate(positions)),
        branches=[
            Branch(tensor(rows), shared, _runs(is_read[rows[shared:]], shared))
            for rows, shared in paths
            if shared < len(rows)
        ],
        ends=tensor(ends),
        read_rows=tensor(read_rows),
        targets=tensor([item.segment.tokens[at] for item in items for at in item.segment.trained]),
        sources=tensor(sources),
        episodes=tensor([item.episode for item in items for _ in item.segment.trained]),
        sampled_logprobs=tensor([value for item in items for value in item.segment.logprobs]),
        credit=tensor([value for item in items for value in item.credit]),
    )


def _sorted_items(episodes: Sequence[Episode]) -> list[_Item]:
    """In this order, the segment that shares most with any earlier one is its neighbour."""
    items = [
        _Item(number, segment, np.array(segment.tokens[: segment.trained[-1]]))
        for number, episode in enumerate(episodes)
        for segment in episode.segments
        if segment.trained
    ]
    return sorted(items, key=lambda item: item.segment.tokens)


def distinct_rows(episodes: Sequence[Episode]) -> int:
    """The rows of one pack that holds all of `episodes`."""
    inputs = [item.inputs for item in _sorted_items(episodes)]
    return sum(map(len, inputs)) - sum(starmap(_shared_length, pairwise(inputs)))


def pack_episodes(
    episodes: Sequence[Episode], budget: int, device: torch.device, rank: int = 0, ranks: int = 1
) -> list[tuple[Pack, bool]]:
    """This rank's packs, each with whether it counts.

    Sharded ranks must make equally many passes, so those with fewer packs get an idle one.
    """
    items = _sorted_items(episodes)
    budget = min(budget, -(-sum(len(item.inputs) for item in items) // ranks))
    groups: list[list[_Item]] = []
    size = 0
    for item in items:
        shared = _shared_length(groups[-1][-1].inputs, item.inputs) if groups else 0
        own = len(item.inputs) - shared
        if groups and size + own <= budget:
            groups[-1].append(item)
            size += own
        else:
            groups.append([item])
            size = len(item.inputs)
    groups.sort(key=lambda group: -sum(len(item.inputs) for item in group))
    packs = [(_build(group, device), True) for group in groups[rank::ranks]]
    if len(packs) < -(-len(groups) // ranks):
        idle = _Item(0, Segment([0, 0], [1], [0.0]), np.zeros(1, int))
        packs.append((_build([idle], device), False))
    return packs
