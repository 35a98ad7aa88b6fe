"""Sequences as counts of their k-mers."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

ROWS_AT_ONCE = 2000
_CODES = np.full(256, -1)
_CODES[list(b"ACGT")] = range(4)


def _counts(sequences: list[str], k: int) -> sparse.csr_matrix:
    codes = _CODES[np.frombuffer(("N".join(sequences) + "N" * k).encode(), np.uint8)]
    windows = np.lib.stride_tricks.sliding_window_view(codes, k)
    known = windows.min(1) >= 0
    rows = np.arange(len(sequences)).repeat([len(sequence) + 1 for sequence in sequences])
    places = rows[known], (windows @ 4 ** np.arange(k))[known]
    return sparse.csr_matrix((np.ones(known.sum(), np.float32), places), (len(sequences), 4**k))


def kmer_counts(sequences: list[str], k: int) -> sparse.csr_matrix:
    starts = range(0, len(sequences), ROWS_AT_ONCE)
    return normalize(
        sparse.vstack([_counts(sequences[at : at + ROWS_AT_ONCE], k) for at in starts])
    )
