"""Classification scores from a confusion matrix. Averages are over the classes that occur."""

from typing import Any

import numpy as np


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
