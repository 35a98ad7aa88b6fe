"""What each tokenizer makes of motifs, genomic regions and conserved sequence."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations, compress, product

import numpy as np
from scipy.spatial.distance import jensenshannon

from snakelm.dna.analysis.analyses import (
    LENGTH_CLASSES,
    Masks,
    Tokens,
    bin_size_agreement,
    enrichment,
    nearest_scores,
)
from snakelm.dna.analysis.motifs import motif_scores, read_motifs
from snakelm.dna.analysis.scores import read_scores
from snakelm.dna.analysis.strata import CATEGORIES, read_regions
from snakelm.dna.analysis.windows import Window, fill_scores, read_bed, sample_windows
from snakelm.dna.settings import AnalysisRun, Reading
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.report.tables import Row, write_csv
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.paths import slug

SHORTEST_REGION = 100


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
            name: _masks(self.windows, read_bed(file, lengths))
            for name, file in job.named("regions").items()
        }
        if "strata" in job.inputs:
            fill_scores(
                self.windows, read_scores(job.named("scores").values(), lengths, run.chromosomes)
            )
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
    for model, path in sorted(job.named("tokenizer").items()):
        tokenizer = DnaTokenizer(path, Reading())
        if motifs:
            analysis.tables["motifs"].append({"model": model} | motif_scores(tokenizer, motifs))
        analysis.lengths(model, tokenizer)
        if analysis.categories:
            analysis.conservation(model, tokenizer)
            if "intron" in analysis.regions:
                analysis.enrichments(model, tokenizer)
        job.progress(model)
    tables = [name for name in job.spec["outputs"] if name != "result"]
    for name in tables:
        write_csv(job.output(name), analysis.tables[name])
    return {"tables": tables}


if __name__ == "__main__":
    run_stage(analyse_tokens)
