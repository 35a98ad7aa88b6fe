"""Measures of the tokens of genomic regions."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import ndimage

from snakelm.dna.analysis.strata import categorise
from snakelm.dna.analysis.windows import Window
from snakelm.dna.settings import AnalysisRun
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.errors import InputError
from snakelm.report.tables import Row

LENGTH_CLASSES = {"1-2": 2, "3-5": 5, "6-8": 8, "9+": np.inf}
BIN_SIZES = (5, 10, 20, 50, 100, 200, 500)
# One mask per window.
Masks = Sequence[np.ndarray]


class Tokens:
    """The tokens of the windows' masked parts. A part ends at any letter but A, C, G and T."""

    def __init__(
        self, tokenizer: DnaTokenizer, windows: list[Window], masks: Masks, shortest: int = 1
    ) -> None:
        self.names = {number: token for token, number in tokenizer.vocabulary.items()}
        self._size = max(self.names) + 1
        ids, bases = [np.zeros(0, int)], []
        for window, mask in zip(windows, masks, strict=True):
            plain = np.isin(np.frombuffer(window.sequence.encode(), np.uint8), list(b"ACGT"))
            edges = np.flatnonzero(np.diff(mask & plain, prepend=False, append=False)).reshape(
                -1, 2
            )
            parts = [slice(start, end) for start, end in edges if end - start >= shortest]
            ids += map(np.array, tokenizer.encode([[window.sequence[part] for part in parts]])[0])
            bases.append(parts)
        self.ids, self._parts = np.concatenate(ids), bases
        self.lengths = np.array([len(self.names.get(n, "")) for n in range(self._size)])[self.ids]
        if self.lengths.sum() != sum(part.stop - part.start for parts in bases for part in parts):
            raise InputError(
                tokenizer.path, "has tokens that are not runs of bases, so it cannot be analysed"
            )

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=self._size)

    def length_shares(self) -> np.ndarray:
        classes = np.searchsorted(list(LENGTH_CLASSES.values()), self.lengths)
        return np.bincount(classes, minlength=len(LENGTH_CLASSES)) / len(classes)

    def conservation(self, scores: Sequence[np.ndarray]) -> list[Row]:
        """Per token, over its occurrences: the mean and the variance of their bases' scores."""
        bases = np.concatenate(
            [own[part] for own, parts in zip(scores, self._parts, strict=True) for part in parts]
        )
        starts = self.lengths.cumsum() - self.lengths
        means = np.add.reduceat(bases, starts, dtype=float) / self.lengths
        variances = (np.add.reduceat(bases**2, starts, dtype=float) / self.lengths - means**2).clip(
            0
        )
        seen = np.unique(self.ids)
        columns = {
            "token": [self.names[number] for number in seen],
            "count": self.counts[seen].tolist(),
        }
        for (name, values), how in product(
            (("phylop", means), ("variance", variances)), ("mean", "median")
        ):
            columns[f"{how}_{name}"] = getattr(ndimage, how)(values, self.ids, seen).tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def nearest_scores(scores: np.ndarray) -> np.ndarray:
    return scores[
        ndimage.distance_transform_edt(
            np.isnan(scores), return_distances=False, return_indices=True
        )[0]
    ]


def enrichment(cell: np.ndarray, background: np.ndarray) -> float:
    seen = cell + background > 0
    first, second = (
        (side[seen] + 0.5) / (side.sum() + 0.5 * seen.sum()) for side in (cell, background)
    )
    return float(np.log2(first / second).mean())


def _base_categories(scores: np.ndarray, size: int, p_value: float) -> np.ndarray:
    starts, scored = np.arange(0, len(scores), size), ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.nan_to_num(scores), starts) / np.add.reduceat(
            scored, starts, dtype=int
        )
    return categorise(means, p_value)[0].astype(np.int8).repeat(size)[: len(scores)][scored]


def bin_size_agreement(windows: list[Window], run: AnalysisRun) -> list[Row]:
    chroms = dict.fromkeys(window.chrom for window in windows)
    scores = [np.concatenate([w.scores for w in windows if w.chrom == chrom]) for chrom in chroms]

    def categories(size: int) -> np.ndarray:
        return np.concatenate([_base_categories(own, size, run.p_value) for own in scores])

    used, rows = categories(run.bin_size), []
    for size in BIN_SIZES:
        other = categories(size)
        same = float(np.mean(used == other))
        chance = (
            float(np.bincount(used, minlength=3) @ np.bincount(other, minlength=3)) / len(used) ** 2
        )
        rows.append(
            {
                "bin_size": size,
                "agreement": same,
                "kappa": (same - chance) / (1 - chance) if chance < 1 else None,
            }
        )
    return rows
