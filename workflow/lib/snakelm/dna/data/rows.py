"""Tokenised rows of different lengths, stored end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Rows:
    tokens: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, ids: Sequence[Sequence[int]], labels: Sequence[int]) -> "Rows":
        tokens = np.fromiter(chain.from_iterable(ids), np.int32)
        return cls(tokens, np.array([len(row) for row in ids]), np.array(labels))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        fields = zip(*((part.tokens, part.lengths, part.labels) for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    @classmethod
    def load(cls, path: Path) -> "Rows":
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez(path, tokens=self.tokens, lengths=self.lengths, labels=self.labels)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def positions(self) -> np.ndarray:
        """Each token's place in its row."""
        return np.arange(len(self.tokens)) - self.starts.repeat(self.lengths)

    def take(self, chosen: np.ndarray) -> "Rows":
        lengths = self.lengths[chosen]
        shifts = (self.starts[chosen] - (lengths.cumsum() - lengths)).repeat(lengths)
        return Rows(self.tokens[np.arange(len(shifts)) + shifts], lengths, self.labels[chosen])

    def padded(self, pad_id: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids as a matrix, and which of them are real."""
        real = np.arange(self.lengths.max()) < self.lengths[:, None]
        ids = np.full(real.shape, pad_id, np.int64)
        ids[real] = self.tokens
        return ids, real
