"""VARS's user vector: a policy-gradient step per turn, rewarded by the user's next message."""

import re
from dataclasses import dataclass

import numpy as np

LONG_RATE, SHORT_RATE, SHORT_DECAY, BASELINE_RATE = 0.01, 0.05, 0.9, 0.05


def whole_words(phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{phrases})\b", re.IGNORECASE)


_COMPLAINT = whole_words(
    r"no(?=\s*[,.!]|\s*$)|wrong|incorrect|not what|not right|redo|rewrite|try again|instead"
    r"|i (?:asked|said|told you)|you (?:didn't|did not|forgot)|too (?:long|short|verbose)|confusing"
)
_APPROVAL = whole_words(
    r"thanks|thank you|great|perfect|good|helpful|makes sense|got it|continue|go on|next"
)


def reward(message: str, similarity: float) -> float:
    """`similarity` is the cosine between `message` and the user's previous one."""
    value = -1.0 if _COMPLAINT.search(message) else 0.0
    if _APPROVAL.search(message):
        value += 1.0 if similarity > 0.3 else 0.5
    return value / 2 if similarity < 0.2 else value


def gate(value: float, closeness: float) -> float:
    """How far a reward is laid to retrieval. `closeness` is that of the best injected note."""
    if value < -0.5:
        return 0.9 if closeness < 0.2 else 0.2 if closeness > 0.5 else 0.5
    return (0.6 if closeness > 0.4 else 0.3) if value > 0.5 else 0.5


@dataclass
class UserVector:
    long: np.ndarray
    short: np.ndarray
    baseline: float = 0.0

    def update(
        self,
        items: np.ndarray,
        policy: np.ndarray,
        injected: list[int],
        value: float,
        weight: float,
    ) -> None:
        """`items` has a row per candidate, and `policy` their probabilities."""
        step = (
            weight * (value - self.baseline) * (items[injected].mean(0) - policy @ items)
            if injected
            else 0.0
        )
        self.long = self.long + LONG_RATE * step
        self.short = SHORT_DECAY * self.short + SHORT_RATE * step
        self.baseline += BASELINE_RATE * (value - self.baseline)


@dataclass(frozen=True)
class Projection:
    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, embeddings: np.ndarray, dimensions: int) -> "Projection":
        """PCA, padded with zeros where the rank is lower."""
        mean = embeddings.mean(0)
        _, strengths, directions = np.linalg.svd(embeddings - mean, full_matrices=False)
        kept = directions[strengths > 1e-5][:dimensions]
        return cls(mean, np.pad(kept, ((0, dimensions - len(kept)), (0, 0))))

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.mean) @ self.axes.T
