"""LoRA adapters, by peft. Outside the trainer there are none: it hands out merged weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from snakelm.llm.hf import transformers
from snakelm.train.settings import Lora

NAME = "default"


def add_adapters(lm: Any, lora: Lora, seed: int) -> None:
    """On every linear layer but the head. All other weights are frozen."""
    # Imported late: it takes seconds.
    import peft

    linear = nn.Linear, transformers.Conv1D
    modules, head = dict(lm.named_modules()), lm.get_output_embeddings()
    targets = [name for name, one in modules.items() if isinstance(one, linear) and one is not head]
    config = peft.LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=targets,
        fan_in_fan_out=not isinstance(modules[targets[0]], nn.Linear),
    )
    torch.manual_seed(seed)
    peft.inject_adapter_in_model(config, lm, NAME)
    for weight in lm.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()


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
