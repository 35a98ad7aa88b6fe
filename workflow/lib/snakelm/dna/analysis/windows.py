"""A seeded sample of the genome's megabase windows, with their scores and annotations."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snakelm.dna.analysis.scores import Scores
from snakelm.dna.analysis.strata import Intervals
from snakelm.dna.data.genome import read_fasta
from snakelm.dna.data.intervals import read_bed_lines
from snakelm.errors import InputError

WINDOW_BASES = 1_000_000


@dataclass(frozen=True)
class Window:
    chrom: str
    start: int
    sequence: str
    # NaN where a base has none.
    scores: np.ndarray

    def mask(self, intervals: np.ndarray) -> np.ndarray:
        """Which bases lie in `intervals`, an array of starts and ends."""
        starts, ends = (intervals.reshape(-1, 2) - self.start).clip(0, len(self.sequence)).T
        size = len(self.sequence) + 1
        opened = np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size)
        return opened.cumsum()[:-1] > 0


def sample_windows(
    genome: Path, only: Collection[str] | None, max_bases: int
) -> tuple[list[Window], dict[str, int]]:
    """The windows, and the length of each chromosome."""
    lengths = {name: len(sequence) for name, sequence in read_fasta(genome, only)}
    places = [
        (name, start)
        for name, length in lengths.items()
        for start in range(0, length, WINDOW_BASES)
    ]
    random.Random(42).shuffle(places)
    sizes = np.cumsum([min(WINDOW_BASES, lengths[name] - start) for name, start in places])
    chosen = set(places[: max(1, (sizes <= max_bases).sum())])
    windows = []
    for name, sequence in read_fasta(genome, {name for name, _ in chosen}):
        for start in range(0, len(sequence), WINDOW_BASES):
            if (name, start) in chosen:
                part = sequence[start : start + WINDOW_BASES]
                windows.append(Window(name, start, part, np.full(len(part), np.nan, np.float32)))
    return windows, lengths


def fill_scores(windows: list[Window], scores: Iterable[Scores]) -> None:
    for rows in scores:
        for window in (window for window in windows if window.chrom == rows.chrom):
            starts, ends = (
                (edge - window.start).clip(0, len(window.sequence))
                for edge in (rows.starts, rows.ends)
            )
            spans = ends - starts
            bases = np.arange(spans.sum()) + (starts - (spans.cumsum() - spans)).repeat(spans)
            window.scores[bases] = rows.values.repeat(spans)


def read_bed(path: Path, known: Collection[str]) -> Intervals:
    intervals = defaultdict(list)
    for (_, chrom, start, end), _ in read_bed_lines(path)[1]:
        intervals[chrom].append((start, end))
    if not intervals.keys() & set(known):
        raise InputError(
            path, f"names none of the FASTA's chromosomes, such as {next(iter(known))}"
        )
    return dict(intervals)
