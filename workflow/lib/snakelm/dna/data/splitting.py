"""Split one table into train, dev and test, whatever the order of its rows."""

import warnings

import numpy as np
import xxhash

from snakelm.dna.data.genome import either_strand
from snakelm.dna.data.layout import SPLITS, split_named
from snakelm.dna.data.table import Table
from snakelm.dna.settings import TaskRun
from snakelm.errors import InputError

# Without cross-validation, one of so many parts is the test and one is dev.
PARTS = 10
# More groups than this are dealt out in turn, which balances them well enough and is quick.
BALANCED_GROUPS = 2000


def _keys(texts: list[str], seed: int, is_dna: bool) -> np.ndarray:
    spelt = map(either_strand, texts) if is_dna else texts
    return np.fromiter((xxhash.xxh3_64_intdigest(one.encode(), seed) for one in spelt), np.uint64)


def _strata(labels: np.ndarray) -> np.ndarray:
    """A row's class, the tenth that its first measurement is in, or its rarest label."""
    if labels.ndim == 1:
        return labels
    if labels.dtype.kind == "f":
        return np.searchsorted(np.quantile(labels[:, 0], np.arange(1, 10) / 10), labels[:, 0])
    by_rarity = labels[:, labels.sum(0).argsort(kind="stable")]
    return np.where(by_rarity.any(1), by_rarity.argmax(1), labels.shape[1])


def _linked(keys: np.ndarray) -> np.ndarray:
    """For each row, a number that it shares with all rows that a chain of sequences joins it to."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    if len(numbers) == 1:
        return numbers[0]
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(keys.shape[1]), tuple(numbers)), (len(distinct),) * 2)
    return csgraph.connected_components(links, directed=False)[1][numbers[0]]


def _deal(groups: np.ndarray, strata: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """Each row's part. `groups` are numbered from 0 in a random order."""
    if (count := groups.max() + 1) > BALANCED_GROUPS or np.bincount(strata).max() < parts:
        lowest = np.full(count, strata.max())
        np.minimum.at(lowest, groups, strata)
        return lowest.argsort(kind="stable").argsort()[groups] % parts
    from sklearn.model_selection import StratifiedGroupKFold

    dealt, folds = np.zeros_like(groups), StratifiedGroupKFold(parts)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for part, (_, rows) in enumerate(folds.split(groups, strata, groups)):
            dealt[rows] = part
    # The largest groups come first, and would always be the test.
    return np.random.default_rng(seed).permutation(parts)[dealt]


def _as_marked(table: Table) -> dict[str, np.ndarray]:
    names = {mark: split_named(mark) for mark in dict.fromkeys(table.splits)}
    for mark in (mark for mark, name in names.items() if not name):
        line = table.lines[table.splits.index(mark)]
        raise InputError(table.path, f"split {mark!r} is not train, dev or test", line)
    marks = np.array([names[mark] for mark in table.splits])
    found = {name: np.flatnonzero(marks == name) for name in SPLITS}
    return {name: rows for name, rows in found.items() if len(rows) or name != "dev"}


def _drawn(table: Table, labels: np.ndarray, run: TaskRun) -> dict[str, np.ndarray]:
    keys = np.array([_keys(column, run.split_seed, is_dna=True) for column in table.sequences])
    grouped = bool(table.groups) and run.group_column != "none"
    if run.group_column not in (None, "none") and not grouped:
        raise InputError(table.path, f"has no column {run.group_column}, the dna.group_column")
    if grouped and "" in table.groups:
        raise InputError(table.path, "has an empty group", table.lines[table.groups.index("")])
    groups = _linked(_keys(table.groups, run.split_seed, is_dna=False)[None] if grouped else keys)
    if (count := groups.max() + 1) < (run.folds or len(SPLITS)):
        advice = "; `group_column: none` splits by sequence" * grouped
        cause = f"has only {count} separate group(s) of rows, too few to split{advice}"
        raise InputError(table.path, cause)
    parts = run.folds or min(PARTS, count)
    side = (_deal(groups, _strata(labels), parts, run.split_seed) - run.fold) % parts
    masks = {"train": side > 1, "dev": side == 1, "test": side == 0}
    # A sequence that is in two groups stays on its first side only.
    seen = keys[:, masks["train"]]
    for name in ("dev", "test") if grouped else ():
        masks[name] &= ~np.isin(keys, seen).any(0)
        seen = np.hstack([seen, keys[:, masks[name]]])
    return {name: np.flatnonzero(mask) for name, mask in masks.items()}


def split_rows(table: Table, labels: np.ndarray, run: TaskRun) -> dict[str, np.ndarray]:
    """The rows of each split. A `split` column decides, except under cross-validation."""
    rows = _as_marked(table) if table.splits and not run.folds else _drawn(table, labels, run)
    for name in (name for name, own in rows.items() if not len(own)):
        raise InputError(table.path, f"leaves no row for the {name} split")
    return rows
