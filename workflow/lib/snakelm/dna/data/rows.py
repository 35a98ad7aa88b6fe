"""Tokenised rows of different lengths, stored end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def _spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of all these spans, end to end."""
    shifts = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return np.arange(len(shifts)) + shifts


@dataclass(frozen=True)
class Rows:
    tokens: np.ndarray
    # Of each view. A model reads a row's views one by one, and its outputs are averaged.
    lengths: np.ndarray
    labels: np.ndarray
    # How many each row has. None for one each.
    views: np.ndarray | None = None

    @classmethod
    def of(cls, ids: Sequence[Sequence[int]], labels: ArrayLike) -> "Rows":
        tokens = np.fromiter(chain.from_iterable(ids), np.int32)
        return cls(tokens, np.array([len(row) for row in ids]), np.array(labels))

    @property
    def _arrays(self) -> dict[str, Any]:
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*(p._arrays.values() for p in parts), strict=True)))

    @classmethod
    def load(cls, path: Path) -> "Rows":
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez(path, **self._arrays)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def flat(self) -> "Rows":
        """With a row for each view."""
        return self if self.views is None else Rows(self.tokens, self.lengths, self.lengths)

    @cached_property
    def _first_views(self) -> np.ndarray:
        return np.arange(len(self)) if self.views is None else self.views.cumsum() - self.views

    @property
    def tokens_by_row(self) -> np.ndarray:
        return np.add.reduceat(self.lengths, self._first_views)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def positions(self) -> np.ndarray:
        """Each token's place in its row."""
        return np.arange(len(self.tokens)) - self.starts.repeat(self.lengths)

    def take(self, chosen: np.ndarray) -> "Rows":
        views = None if self.views is None else self.views[chosen]
        own = chosen if views is None else _spans(self._first_views[chosen], views)
        tokens = self.tokens[_spans(self.starts[own], self.lengths[own])]
        return Rows(tokens, self.lengths[own], self.labels[chosen], views)

    def padded(self, pad_id: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids as a matrix, and which of them are real."""
        real = np.arange(self.lengths.max()) < self.lengths[:, None]
        ids = np.full(real.shape, pad_id, np.int64)
        ids[real] = self.tokens
        return ids, real
