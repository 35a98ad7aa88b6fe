"""Score one sequence by a model's own forward pass, for models whose layers are not known here."""

from typing import Any

import torch
from torch import Tensor

from snakelm.llm.hf import transformers
from snakelm.train.packing import Pack


def layers_of(lm: Any) -> list[Any]:
    return [one for one in lm.modules() if isinstance(one, transformers.GradientCheckpointingLayer)]


def _recompute_if_training(lm: Any, _arguments: Any) -> None:
    """A layer in training mode recomputes, and drops the cache that sampling needs."""
    for layer in layers_of(lm):
        # Not `train`, which would also turn on the dropout in its parts.
        layer.training = torch.is_grad_enabled()


def prepare_any_model(lm: Any, recompute: bool) -> None:
    """Dropout stays off, as it is in the sampler."""
    lm.eval()
    if recompute:
        lm.activation_checkpointing_enable({"use_reentrant": False})
        lm.register_forward_pre_hook(_recompute_if_training)


def score_sequence(lm: Any, pack: Pack, temperature: float) -> tuple[Tensor, Tensor]:
    """`pack` holds one segment, so each row that is read has one target."""
    logits = lm(pack.tokens[None], logits_to_keep=pack.read_rows, use_cache=False).logits[0]
    logprobs = (logits.to(torch.float32) / temperature).log_softmax(1)
    return logprobs.gather(1, pack.targets[:, None])[:, 0], -(logprobs.exp() * logprobs).sum(1)
