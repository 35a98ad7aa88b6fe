"""Log-probabilities and entropies from hidden states, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor

# Logits per chunk: 64 MB on the CPU, and 1 GB on a GPU, where small launches cost more.
CHUNK_LOGITS = {"cpu": 1 << 24, "cuda": 1 << 28}


def _chunks(hidden: Tensor, weight: Tensor) -> list[slice]:
    rows = max(1, CHUNK_LOGITS[hidden.device.type] // len(weight))
    return [slice(start, start + rows) for start in range(0, len(hidden), rows)]


def _rows_in(chunk: slice, sources: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Which sources the chunk holds, and a row for each: picking some would wait for the GPU."""
    rows = sources - chunk.start
    return (rows >= 0) & (rows < size), rows % size


def _logprobs(hidden: Tensor, weight: Tensor) -> Tensor:
    return (hidden @ weight.T).log_softmax(1, dtype=torch.float32)


class _Head(torch.autograd.Function):
    """The backward pass computes each chunk's logits again, except the last one's."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, sources: Tensor, targets: Tensor) -> Any:
        chosen = hidden.new_empty(len(targets), dtype=torch.float32)
        entropy = hidden.new_empty(len(hidden), dtype=torch.float32)
        for chunk in _chunks(hidden, weight):
            logprobs = _logprobs(hidden[chunk], weight)
            inside, rows = _rows_in(chunk, sources, len(logprobs))
            chosen = logprobs[rows, targets].where(inside, chosen)
            entropy[chunk] = -logprobs.exp().mul_(logprobs).sum(1)
        ctx.last_logprobs = logprobs
        ctx.save_for_backward(hidden, weight, sources, targets, entropy)
        return chosen, entropy

    @staticmethod
    def backward(ctx: Any, d_chosen: Tensor, d_entropy: Tensor) -> Any:
        hidden, weight, sources, targets, entropy = ctx.saved_tensors
        d_hidden = torch.empty_like(hidden)
        d_weight = None
        # With p the probabilities and H the entropy, a logit's gradient is
        # d_chosen * (is_target - p) - d_entropy * p * (log p + H).
        offset = -(d_entropy * entropy).index_add(0, sources, d_chosen)
        logprobs, ctx.last_logprobs = ctx.last_logprobs, None
        for chunk in reversed(_chunks(hidden, weight)):
            if logprobs is None:
                logprobs = _logprobs(hidden[chunk], weight)
            factor = torch.addcmul(offset[chunk, None], logprobs, d_entropy[chunk, None], value=-1)
            d_logits, logprobs = factor.mul_(logprobs.exp_()), None
            inside, rows = _rows_in(chunk, sources, len(d_logits))
            d_logits.index_put_((rows, targets), d_chosen * inside, accumulate=True)
            d_logits = d_logits.to(hidden)
            d_hidden[chunk] = d_logits @ weight
            if ctx.needs_input_grad[1]:
                part = d_logits.T @ hidden[chunk]
                d_weight = part.float() if d_weight is None else d_weight.add_(part)
        return d_hidden, None if d_weight is None else d_weight.to(weight), None, None


def score_tokens(
    hidden: Tensor, weight: Tensor, sources: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """The log-probability of `targets[i]` after `hidden[sources[i]]`, and the entropy there."""
    chosen, entropy = _Head.apply(hidden, weight, sources, targets)
    return chosen, entropy[sources]
