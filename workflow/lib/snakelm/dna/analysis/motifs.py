"""How a tokenizer cuts known motifs."""

from itertools import product
from pathlib import Path

import numpy as np

from snakelm.dna.data.genome import clean_sequence
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.errors import InputError
from snakelm.report.tables import Row
from snakelm.runtime.files import open_text

MAX_WILDCARDS = 5


def read_motifs(path: Path) -> dict[str, list[str]]:
    """Each motif's variants, in which `*` stands for any base."""
    motifs = {}
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            fields = line.upper().replace(",", " ").replace(";", " ").split()
            if not fields or line.startswith("#") or fields[0] in ("MOTIF", "SEQUENCE"):
                continue
            try:
                clean_sequence(fields[0].replace("*", ""))
            except ValueError as error:
                raise InputError(
                    path, f"the first field must be a motif: {error}", number
                ) from None
            if fields[0].count("*") <= MAX_WILDCARDS:
                choices = ("ACGT" if letter == "*" else letter for letter in fields[0])
                motifs[fields[0]] = list(map("".join, product(*choices)))
    if not motifs:
        raise InputError(path, "has no motif")
    return motifs


def motif_scores(tokenizer: DnaTokenizer, motifs: dict[str, list[str]]) -> Row:
    variants = list(dict.fromkeys(variant for own in motifs.values() for variant in own))
    counts = np.array([len(ids) for ids in tokenizer.encode([variants])[0]])
    count_of = dict(zip(variants, counts, strict=True))
    spreads = [
        np.std([count_of[v] for v in own], ddof=1) if own[1:] else 0.0 for own in motifs.values()
    ]
    figures = {
        "Perfect_Match_Rate": 100 * np.mean(counts == 1),
        "Exact_Vocab_Coverage_Rate": 100 * np.mean([v in tokenizer.vocabulary for v in variants]),
        "mean_tokens": counts.mean(),
        "median_tokens": np.median(counts),
        "mean_inverse_tokens": np.mean(1 / counts),
        "median_inverse_tokens": np.median(1 / counts),
        "mean_sd_over_variants": np.mean(spreads),
    }
    return {name: float(value) for name, value in figures.items()}
