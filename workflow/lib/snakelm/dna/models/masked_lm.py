"""A BERT that predicts masked tokens, and the masking."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from snakelm.llm.hf import transformers

IGNORED = -100


@dataclass(frozen=True)
class Masker:
    rate: float
    mask_id: int
    vocab_size: int

    def __call__(self, windows: np.ndarray, seed: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets. Of the chosen tokens 80% are masked, 10% replaced and 10% kept."""
        draws, windows = np.random.default_rng(seed), windows.astype(np.int64)
        draw = draws.random(windows.shape) / self.rate
        replacements = draws.integers(self.vocab_size, size=windows.shape)
        inputs = np.select([draw < 0.8, draw < 0.9], [self.mask_id, replacements], windows)
        return inputs, np.where(draw < 1, windows, IGNORED)


class MaskedLm(nn.Module):
    """Predicts only where there is a target."""

    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__()
        self.lm = transformers.BertForMaskedLM(config)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The summed loss, and the number of right predictions."""
        chosen = targets != IGNORED
        logits = self.lm.cls(self.lm.bert(inputs).last_hidden_state[chosen]).float()
        loss = nn.functional.cross_entropy(logits, targets[chosen], reduction="sum")
        return torch.stack([loss, (logits.argmax(1) == targets[chosen]).sum()])
