"""Linear models of any kind of task: on k-mer counts, and on a frozen model's embeddings."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from snakelm.dna.models.objective import Objective

# The logit of what training never saw.
NEVER = -30.0


@dataclass(frozen=True)
class Linear:
    # A row for each output.
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, features: Any) -> np.ndarray:
        return features @ self.weight.T + self.bias


def _classes(features: Any, labels: np.ndarray, count: int, penalty: float) -> Linear:
    weight, bias = np.zeros((count, features.shape[1])), np.full(count, NEVER)
    bias[seen := np.unique(labels)] = 0
    if len(seen) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(alpha=penalty, max_iter=300).fit(features, labels)
        # Of two classes, only the second has weights.
        fitted = seen[-len(model.coef_) :]
        weight[fitted], bias[fitted] = model.coef_, model.intercept_
    return Linear(weight, bias)


def fit_linear(objective: Objective, features: Any, labels: np.ndarray, penalty: float) -> Linear:
    """Its outputs are logits, or measurements in their own units."""
    if objective.kind == "classification":
        return _classes(features, labels, len(objective.classes), penalty)
    if objective.kind == "regression":
        model = Ridge(alpha=penalty, random_state=0).fit(features, labels)
        return Linear(np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_))
    each = [_classes(features, column, 2, penalty) for column in labels.T]
    return Linear(
        np.array([one.weight[1] for one in each]),
        np.array([one.bias[1] - one.bias[0] for one in each]),
    )
