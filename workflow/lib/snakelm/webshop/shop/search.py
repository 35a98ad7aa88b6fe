"""BM25 search with Lucene's arithmetic, over an index that is mapped and never loaded."""

from array import array
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

import numpy as np

from snakelm.webshop.shop.analysis import terms
from snakelm.webshop.shop.products import Product

K1, B = 0.9, 0.4
MAX_RESULTS = 50


def document(product: Product) -> str:
    options = ", and ".join(f"{name}: {', '.join(v)}" for name, v in product.options.items())
    return " ".join([product.name, product.description, *product.bullets[:1], options])


def stored_length(length: int) -> int:
    """Lucene keeps a length in one byte: past 24, only the excess's top four bits."""
    excess = max(length - 24, 0)
    return length - excess % (1 << max(excess.bit_length() - 4, 0))


def mapped(path: Path) -> np.ndarray:
    # As a plain array: indexing an np.memmap costs several microseconds more.
    return np.asarray(np.load(path, mmap_mode="r"))


class IndexBuilder:
    def __init__(self) -> None:
        self._column_of: defaultdict[int, int] = defaultdict(count().__next__)
        self._columns, self._counts, self._lengths = array("i"), array("f"), array("q")
        self._row_ends = array("q", [0])
        self._asins: list[str] = []

    def add(self, product: Product) -> None:
        found = terms(document(product))
        counts = Counter(found)
        self._columns.extend(map(self._column_of.__getitem__, counts))
        self._counts.extend(counts.values())
        self._row_ends.append(len(self._columns))
        self._lengths.append(len(found))
        self._asins.append(product.asin)

    def save(self, folder: Path) -> None:
        # Imported here, because searching needs none of its 40 MB.
        from scipy.sparse import csr_matrix

        shape = len(self._asins), len(self._column_of)
        parts = map(np.asarray, (self._counts, self._columns, self._row_ends))
        matrix = csr_matrix(tuple(parts), shape).tocsc()
        del self._counts, self._columns
        lengths = np.array([stored_length(length) for length in self._lengths])
        norms = (K1 * (1 - B + B * lengths / max(np.mean(self._lengths), 1e-9))).astype(np.float32)
        frequency = np.diff(matrix.indptr)
        rarity = np.log1p((shape[0] - frequency + 0.5) / (frequency + 0.5)).astype(np.float32)
        matrix.data /= matrix.data + norms[matrix.indices]
        matrix.data *= np.repeat(rarity, frequency)
        hashes = np.fromiter(self._column_of, np.int64, shape[1])
        order = hashes.argsort()
        arrays = {
            "terms": hashes[order],
            "spans": np.stack([matrix.indptr[order], matrix.indptr[order + 1]], axis=1),
            "documents": matrix.indices,
            "weights": matrix.data,
            "asin_ranks": np.argsort(np.argsort(self._asins)),
        }
        for name, values in arrays.items():
            np.save(folder / f"index-{name}.npy", values)


class Index:
    def __init__(self, folder: Path) -> None:
        self._terms, self._spans, self._documents, self._weights, self._asin_ranks = (
            mapped(folder / f"index-{name}.npy")
            for name in ("terms", "spans", "documents", "weights", "asin_ranks")
        )

    def scores(self, query: str) -> np.ndarray:
        wanted = np.array(terms(query), np.int64)
        places = self._terms.searchsorted(wanted).clip(max=len(self._terms) - 1)
        scores = np.zeros(len(self._asin_ranks), np.float32)
        for start, end in self._spans[places[self._terms[places] == wanted]].tolist():
            np.add.at(scores, self._documents[start:end], self._weights[start:end])
        return scores

    def search(self, query: str) -> list[int]:
        """The numbers of the best products, best first; ties go to the lower asin."""
        scores = self.scores(query)
        # The 50th best of a sample cannot be above the 50th best of all, and is far quicker found.
        sample = scores[:: 1 + len(scores) // 20_000]
        floor = np.sort(sample)[-MAX_RESULTS:][0]
        found = np.flatnonzero(scores >= floor if floor else scores)
        order = np.lexsort((self._asin_ranks[found], -scores[found]))
        return found[order[:MAX_RESULTS]].tolist()
