"""The views of a row, which a model reads one by one: its windows, on one strand or both."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from snakelm.dna.data.genome import reverse_complement
from snakelm.dna.data.rows import Rows
from snakelm.dna.settings import EncodeRun
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.errors import SnakelmError

# The least share of a window that its neighbour has too, so that no motif is only seen in halves.
OVERLAP = 0.25


def windows(ids: list[int], size: int) -> list[list[int]]:
    """As few as will do, evenly spread."""
    spare = max(0, len(ids) - size)
    count = 1 + -(-spare // max(1, int(size * (1 - OVERLAP))))
    return [ids[start : start + size] for start in np.linspace(0, spare, count).astype(int)]


def _of_strand(
    tokenizer: DnaTokenizer, columns: Sequence[Sequence[str]], run: EncodeRun
) -> tuple[list[list[list[int]]], list[bool]]:
    if run.long_sequences == "cut":
        ids, cut = tokenizer.encode(columns, run.max_tokens)
        return [[row] for row in ids], cut
    if len(columns) > 1:
        raise SnakelmError("dna.long_sequences: `windows` is for single sequences, not for pairs.")
    (before, after), (ids, cut) = tokenizer.marks(), tokenizer.encode(columns)
    size = run.max_tokens - len(before) - len(after)
    return [[before + part + after for part in windows(row, size)] for row in ids], cut


def encode_rows(
    tokenizer: DnaTokenizer, columns: Sequence[Sequence[str]], labels: np.ndarray, run: EncodeRun
) -> tuple[Rows, list[bool]]:
    """The rows, and whether each was cut."""
    views, cut = _of_strand(tokenizer, columns, run)
    if run.both_strands:
        reverse = [list(map(reverse_complement, column)) for column in columns]
        others, _ = _of_strand(tokenizer, reverse, run)
        views = [own + other for own, other in zip(views, others, strict=True)]
    rows = Rows.of(list(chain.from_iterable(views)), labels)
    if run.both_strands or run.long_sequences == "windows":
        rows = replace(rows, views=np.array(list(map(len, views))))
    return rows, cut
