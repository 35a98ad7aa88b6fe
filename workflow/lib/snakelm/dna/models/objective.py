"""What a model of a task predicts, and how that is scored. One for each kind of task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from snakelm.dna.models import metrics
from snakelm.dna.settings import Kind

PROBLEM_TYPES = {
    "classification": "single_label_classification",
    "regression": "regression",
    "multilabel": "multi_label_classification",
}
METRIC_NAMES = {"mcc": "MCC", "spearman": "Spearman", "auroc": "AUROC", "auprc": "AUPRC"}


@dataclass(frozen=True)
class Objective:
    # The names of the outputs.
    classes: list[str]
    kind: Kind = "classification"
    # The score that selects.
    metric: str = "mcc"
    # Measurements are learnt as (value - centre) / scale.
    centre: Any = 0.0
    scale: Any = 1.0

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self:
        return cls(**{name: facts[name] for name in cls.__dataclass_fields__ if name in facts})

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """As the loss takes them."""
        if self.kind == "classification":
            return labels
        return ((labels - np.array(self.centre)) / self.scale).astype(np.float32)

    def in_own_units(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * np.array(self.scale) + self.centre

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """Probabilities, or measurements, from logits or values in their own units."""
        if self.kind == "regression":
            return outputs
        if self.kind == "multilabel":
            return np.exp(-np.logaddexp(0, -outputs))
        return np.exp(outputs - np.logaddexp.reduce(outputs, 1, keepdims=True))

    def score(self, labels: np.ndarray, predictions: np.ndarray) -> float:
        if self.kind == "classification":
            return metrics.classification_scores(labels, predictions.argmax(1))["mcc"]
        return metrics.over_columns(getattr(metrics, self.metric), labels, predictions)

    def scores(self, labels: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        if self.kind == "regression":
            loss = (((predictions - labels) / self.scale) ** 2).mean()
            found = {"rmse": float(np.sqrt(((predictions - labels) ** 2).mean()))}
            ranking = ["spearman", "pearson", "r2"]
        elif self.kind == "multilabel":
            loss = -np.log(np.where(labels, predictions, 1 - predictions).clip(1e-30)).mean()
            pairs = zip(labels.T, (predictions > 0.5).T.astype(int), strict=True)
            each = [metrics.classification_scores(*pair)["mcc"] for pair in pairs]
            found, ranking = {"mcc": float(np.mean(each))}, ["auroc", "auprc"]
        else:
            loss = -np.log(predictions[np.arange(len(labels)), labels].clip(1e-300)).mean()
            found = metrics.classification_scores(labels, predictions.argmax(1))
            # Of two classes, the second is the positive one.
            first, ranking = int(len(self.classes) == 2), ["auroc", "auprc"]
            labels = labels[:, None] == np.arange(first, len(self.classes))
            predictions = predictions[:, first:]
        found["loss"] = float(loss)
        return found | {
            name: metrics.over_columns(getattr(metrics, name), labels, predictions)
            for name in ranking
        }

    def is_constant(self, predictions: np.ndarray) -> bool:
        said = predictions.argmax(1) if self.kind == "classification" else predictions
        return not np.ptp(said, axis=0).any()

    def write_predictions(self, file: Path, labels: np.ndarray, predictions: np.ndarray) -> None:
        numbers = [""] if len(self.classes) == 1 else list(map(str, range(len(self.classes))))
        said = "predicted" if self.kind == "regression" else "p"
        names, columns = [f"label{number}" for number in numbers], [labels]
        if self.kind == "classification":
            names, columns = ["label", "predicted"], [labels, predictions.argmax(1)]
        header = ",".join([*names, *(said + number for number in numbers)])
        np.savetxt(
            file, np.column_stack([*columns, predictions]), "%.9g", ",", header=header, comments=""
        )
