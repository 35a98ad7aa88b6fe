"""Divide each chromosome into conserved, neutral and accelerated regions, by phyloP."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from statistics import NormalDist

import numpy as np

from snakelm.dna.analysis.scores import Scores, read_scores
from snakelm.dna.data.genome import read_fasta
from snakelm.dna.settings import Strata, StrataRun
from snakelm.errors import SnakelmError
from snakelm.runtime.files import atomic, open_text
from snakelm.runtime.job import Summary

CATEGORIES = ("conserved", "neutral", "accelerated")
UNSCORED = -1
REGIONS = "regions.csv"
Intervals = dict[str, list[tuple[int, int]]]


def bin_means(
    rows: Iterable[Scores], lengths: Mapping[str, int], settings: Strata
) -> dict[str, np.ndarray]:
    """Each scored chromosome's bins; NaN where a bin has no score."""
    size = settings.bin_size
    totals: dict[str, np.ndarray] = {}
    for part in rows:
        if part.chrom not in totals:
            totals[part.chrom] = np.zeros((2, -(-lengths[part.chrom] // size)))
        bins, values, weights = part.starts // size, part.values, np.ones(len(part.values))
        if settings.weighting == "base":
            spans = (part.ends - 1) // size - bins + 1
            row = np.repeat(np.arange(len(bins)), spans)
            bins = bins[row] + np.arange(len(row)) - (spans.cumsum() - spans)[row]
            ends = np.minimum(part.ends[row], (bins + 1) * size)
            starts = np.maximum(part.starts[row], bins * size)
            values, weights = values[row], (ends - starts).astype(float)
        np.add.at(totals[part.chrom][0], bins, values * weights)
        np.add.at(totals[part.chrom][1], bins, weights)
    with np.errstate(invalid="ignore"):
        return {chrom: sums / weights for chrom, (sums, weights) in totals.items()}


def categorise(means: np.ndarray, p_value: float) -> tuple[np.ndarray, Summary]:
    """Each bin's place in CATEGORIES, or UNSCORED."""
    scored = means[~np.isnan(means)]
    centre, deviation = float(scored.mean()), float(scored.std(ddof=1)) if len(scored) > 1 else 0.0
    reach = NormalDist().inv_cdf(1 - p_value / 2) * deviation
    conditions = [np.isnan(means), means > centre + reach, means < centre - reach]
    categories = np.select(conditions, [UNSCORED, 0, 2], 1)
    counts = {name: int((categories == n).sum()) for n, name in enumerate(CATEGORIES)}
    return categories, {"bins": len(scored), "mean": centre, "sd": deviation} | counts


def regions(categories: np.ndarray, size: int, length: int) -> list[tuple[int, int, str]]:
    edges = [0, *(np.flatnonzero(np.diff(categories)) + 1).tolist(), len(categories)]
    return [
        (start * size, min(end * size, length), CATEGORIES[categories[start]])
        for start, end in pairwise(edges)
        if categories[start] != UNSCORED
    ]


def stratify(genome: Path, sources: Iterable[Path], settings: StrataRun, folder: Path) -> Summary:
    lengths = {name: len(sequence) for name, sequence in read_fasta(genome, settings.chromosomes)}
    means = bin_means(read_scores(sources, lengths, settings.chromosomes), lengths, settings)
    if not means:
        raise SnakelmError(
            f"dna.phylop names none of the chromosomes {', '.join(lengths)} of {genome}"
        )
    summary = {}
    with (
        atomic(folder / REGIONS) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as stream,
    ):
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["chrom", "genomic_start", "genomic_end", "category"])
        for chrom in filter(means.__contains__, lengths):
            categories, statistics = categorise(means[chrom], settings.p_value)
            found = regions(categories, settings.bin_size, lengths[chrom])
            writer.writerows((chrom, *region) for region in found)
            summary[chrom] = statistics | {"regions": len(found)}
    return {"chromosomes": summary}


def read_regions(file: Path, category: str) -> Intervals:
    intervals = defaultdict(list)
    with open_text(file) as stream:
        for chrom, start, end, kind in csv.reader(stream):
            if kind == category:
                intervals[chrom].append((int(start), int(end)))
    return dict(intervals)
