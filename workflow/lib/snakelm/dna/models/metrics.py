"""Scores of predictions. Averages are over the classes that occur."""

from collections.abc import Callable
from typing import Any

import numpy as np

JACKKNIFE_BLOCKS = 40


def _totals(labels: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    classes = max(labels.max(), predicted.max()) + 1
    return [np.bincount(side, minlength=classes).astype(float) for side in (labels, predicted)]


def _mcc(rows: int, right: Any, crossed: Any, true_squares: Any, said_squares: Any) -> Any:
    scale = np.sqrt((rows**2 - said_squares) * (rows**2 - true_squares))
    # With one class on either side, the numerator is zero too.
    return (right * rows - crossed) / np.where(scale, scale, 1)


def classification_scores(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    true, said = _totals(labels, predicted)
    right, rows = np.bincount(labels[labels == predicted], minlength=len(true)), len(labels)
    occurs = true + said > 0
    return {
        "mcc": float(_mcc(rows, right.sum(), true @ said, true @ true, said @ said)),
        "accuracy": float(right.sum() / rows),
        "f1": float((2 * right / np.maximum(true + said, 1))[occurs].mean()),
        "precision": float((right / np.maximum(said, 1))[occurs].mean()),
        "recall": float((right / np.maximum(true, 1))[occurs].mean()),
    }


def mcc_by_row(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A value for each row, whose mean is the MCC and whose spread is its jackknife error."""
    true, said = _totals(labels, predicted)
    right, rows = labels == predicted, len(labels)
    without = _mcc(
        rows - 1,
        right.sum() - right,
        true @ said - said[labels] - true[predicted] + right,
        true @ true - 2 * true[labels] + 1,
        said @ said - 2 * said[predicted] + 1,
    )
    return classification_scores(labels, predicted)["mcc"] + (rows - 1) * (without.mean() - without)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1; equal values share their mean rank. scipy's would take a second to import."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def pearson(true: np.ndarray, said: np.ndarray) -> float:
    return float(np.corrcoef(true, said)[0, 1]) if np.ptp(said) else 0.0


def spearman(true: np.ndarray, said: np.ndarray) -> float:
    return pearson(_ranks(true), _ranks(said))


def r2(true: np.ndarray, said: np.ndarray) -> float:
    return float(1 - ((said - true) ** 2).mean() / true.var())


def auroc(true: np.ndarray, said: np.ndarray) -> float:
    ones = int(true.sum())
    return float(
        (_ranks(said)[true > 0].sum() - ones * (ones + 1) / 2) / (ones * (len(true) - ones))
    )


def auprc(true: np.ndarray, said: np.ndarray) -> float:
    """Average precision."""
    _, places, counts = np.unique(-said, return_inverse=True, return_counts=True)
    ones = np.bincount(places, true)
    return float((ones * ones.cumsum() / counts.cumsum()).sum() / ones.sum())


def over_columns(score: Callable[..., float], true: np.ndarray, said: np.ndarray) -> float:
    """The mean over the columns whose labels vary; 0 if none does."""
    pairs = zip(true.T, said.T, strict=True)
    values = [score(own, other) for own, other in pairs if (own != own[0]).any()]
    return float(np.mean(values)) if values else 0.0


def by_block(score: Callable[..., float], true: np.ndarray, said: np.ndarray) -> np.ndarray:
    """As `mcc_by_row`, for any score: a value for each of a few blocks of rows."""
    count = min(JACKKNIFE_BLOCKS, len(true))
    blocks = np.random.default_rng(0).permutation(len(true)) % count
    without = np.array([score(true[blocks != n], said[blocks != n]) for n in range(count)])
    return score(true, said) + (count - 1) * (without.mean() - without)
