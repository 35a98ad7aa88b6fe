"""LoRA adapters, by peft. Outside the trainer there are none: it hands out merged weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from snakelm.train.settings import Lora

NAME = "default"


def add_adapters(model: Any, lora: Lora, seed: int, frozen: str = "", trained: str = "") -> Any:
    """On every linear layer but those named `frozen` or `trained`. Only they and the latter learn.

    Returns peft's handle on them.
    """
    # Imported late: they take seconds.
    import peft
    from transformers import Conv1D

    linear = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | Conv1D) and {frozen, trained}.isdisjoint(name.split("."))
    }
    transposed = all(isinstance(module, Conv1D) for module in linear.values())
    config = peft.LoraConfig(
        r=lora.rank, lora_alpha=lora.alpha, target_modules=list(linear), fan_in_fan_out=transposed
    )
    torch.manual_seed(seed)
    tuner = peft.LoraModel(model, config, NAME)
    for name, weight in model.named_parameters():
        if weight.requires_grad or trained in name.split("."):
            weight.requires_grad_().data = weight.data.float()
    return tuner


def _adapted(lm: nn.Module) -> dict[str, Any]:
    return {name: module for name, module in lm.named_modules() if hasattr(module, "lora_A")}


@contextmanager
def adapters_off(lm: nn.Module) -> Iterator[None]:
    """By their scale: peft's own switch also freezes them, in the middle of a training pass."""
    layers = _adapted(lm).values()
    for layer in layers:
        layer.set_scale(NAME, 0)
    try:
        yield
    finally:
        for layer in layers:
            layer.set_scale(NAME, 1)


def merged_weights(lm: nn.Module, untied: bool) -> Iterator[tuple[str, Tensor]]:
    """The weights of the plain model that computes what `lm` does, one at a time."""
    adapted = _adapted(lm)
    for name, weight in lm.named_parameters(remove_duplicate=not untied):
        owner, is_base, kind = name.partition(".base_layer.")
        if is_base and kind == "weight":
            yield (
                f"{owner}.{kind}",
                weight.detach() + adapted[owner].get_delta_weight(NAME).detach(),
            )
        elif ".lora_" not in name:
            yield name.replace(".base_layer.", "."), weight.detach()
