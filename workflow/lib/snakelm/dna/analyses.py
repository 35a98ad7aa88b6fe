"""What each tokenizer makes of motifs, genomic regions and conserved sequence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, compress, product

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import jensenshannon

from snakelm.dna.motifs import motif_scores, read_motifs
from snakelm.dna.scores import read_scores
from snakelm.dna.strata import CATEGORIES, categorise, read_regions, score_sources
from snakelm.dna.tokenizer import DnaTokenizer
from snakelm.dna.windows import Window, fill_scores, read_bed, sample_windows
from snakelm.errors import InputError
from snakelm.plan.runs import slug
from snakelm.plan.settings.dna import AnalysisRun, Reading
from snakelm.report.tables import Row, write_csv
from snakelm.runtime.job import Job, Summary

LENGTH_CLASSES = {"1-2": 2, "3-5": 5, "6-8": 8, "9+": np.inf}
BIN_SIZES = (5, 10, 20, 50, 100, 200, 500)
SHORTEST_REGION = 100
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


def _masks(windows: list[Window], intervals: Mapping[str, list[tuple[int, int]]]) -> Masks:
    arrays = {
        chrom: np.array(intervals.get(chrom, ()), int) for chrom in {w.chrom for w in windows}
    }
    return [window.mask(arrays[window.chrom]) for window in windows]


class _Analysis:
    def __init__(self, job: Job, run: AnalysisRun) -> None:
        self.job, self.tables = job, defaultdict[str, list[Row]](list)
        self.windows = list[Window]()
        self.regions = dict[str, Masks]()
        self.categories = dict[str, Masks]()
        if "genome" not in job.inputs:
            return
        self.windows, lengths = sample_windows(job.inputs["genome"], run.chromosomes, run.max_bases)
        self.regions = {
            name.removeprefix("regions:"): _masks(self.windows, read_bed(file, lengths))
            for name, file in job.inputs.items()
            if name.startswith("regions:")
        }
        if "strata" in job.inputs:
            fill_scores(self.windows, read_scores(score_sources(job), lengths, run.chromosomes))
            self.categories = {
                c: _masks(self.windows, read_regions(job.inputs["strata"], c)) for c in CATEGORIES
            }
            self.scored = [not np.isnan(window.scores).all() for window in self.windows]
            self.filled = [nearest_scores(window.scores) for window in self.windows]
            if any(self.scored):
                self.tables["bin_sizes"] = bin_size_agreement(
                    list(compress(self.windows, self.scored)), run
                )

    def lengths(self, model: str, tokenizer: DnaTokenizer) -> None:
        found = {
            name: Tokens(tokenizer, self.windows, masks) for name, masks in self.regions.items()
        }
        shares = {name: tokens.length_shares() for name, tokens in found.items() if len(tokens.ids)}
        for name, own in shares.items():
            self.tables["token_lengths"].append(
                {"model": model, "region": name}
                | dict(zip(LENGTH_CLASSES, own.tolist(), strict=True))
            )
        for first, second in combinations(shares, 2):
            distance = float(jensenshannon(shares[first], shares[second], base=2))
            self.tables["length_distances"].append(
                {"model": model, "region": first, "other": second, "distance": distance}
            )

    def conservation(self, model: str, tokenizer: DnaTokenizer) -> None:
        everywhere = [
            np.full(len(w.sequence), scored)
            for w, scored in zip(self.windows, self.scored, strict=True)
        ]
        for name, masks in ({"all": everywhere} | self.categories).items():
            if not len((tokens := Tokens(tokenizer, self.windows, masks, SHORTEST_REGION)).ids):
                continue
            rows = tokens.conservation(self.filled)
            write_csv(self.job.folder / f"phylop-{slug(model)}-{name}.csv", rows)
            means, variances = (
                np.array([row[key] for row in rows]) for key in ("mean_phylop", "mean_variance")
            )
            figures = {
                "mean": means.mean(),
                "median": np.median(means),
                "percent_above_0": 100 * np.mean(means > 0),
            }
            figures["percent_variance_below_0.1"] = 100 * np.mean(variances < 0.1)
            self.tables["token_phylop"].append(
                {"model": model, "category": name} | {k: float(v) for k, v in figures.items()}
            )

    def enrichments(self, model: str, tokenizer: DnaTokenizer) -> None:
        counts = {
            (region, category): Tokens(
                tokenizer, self.windows, list(map(np.logical_and, first, second))
            ).counts
            for (region, first), (category, second) in product(
                self.regions.items(), self.categories.items()
            )
        }
        background = counts["intron", "neutral"]
        self.tables["enrichment"] += [
            {
                "model": model,
                "region": region,
                "category": category,
                "enrichment": enrichment(cell, background),
            }
            for (region, category), cell in counts.items()
            if cell.any() and background.any()
        ]


def analyse_tokens(job: Job) -> Summary:
    analysis = _Analysis(job, job.settings(AnalysisRun))
    motifs = read_motifs(job.inputs["motifs"]) if "motifs" in job.inputs else None
    for name, path in job.inputs.items():
        if name.startswith("tokenizer:"):
            model, tokenizer = name.removeprefix("tokenizer:"), DnaTokenizer(path, Reading())
            if motifs:
                analysis.tables["motifs"].append({"model": model} | motif_scores(tokenizer, motifs))
            analysis.lengths(model, tokenizer)
            if analysis.categories:
                analysis.conservation(model, tokenizer)
                if "intron" in analysis.regions:
                    analysis.enrichments(model, tokenizer)
            job.progress(model)
    return {"tables": analysis.tables}
