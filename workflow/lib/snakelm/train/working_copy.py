"""bfloat16 weights to compute with, beside the float32 ones that the optimiser changes.

Autocast would cast every weight again for each pack. FSDP makes such a copy by itself.
"""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def _hand_over(master: Tensor, working: Tensor) -> None:
    """Gradients add up over packs in float32."""
    assert working.grad is not None
    master.grad = working.grad.float() if master.grad is None else master.grad.add_(working.grad)
    working.grad = None


class WorkingCopy:
    def __init__(self, model: nn.Module) -> None:
        trained = (weight for weight in model.parameters() if weight.requires_grad)
        self._pairs = [(p, nn.Parameter(p.detach().bfloat16())) for p in trained]
        # Frozen weights are in bfloat16 already, and are shared.
        known = {id(p): p for p in model.parameters()} | {id(p): own for p, own in self._pairs}
        # Buffers keep their precision: rounded rotary frequencies would shift far positions.
        self.model: Any = copy.deepcopy(model, known)
        for master, own in self._pairs:
            own.register_post_accumulate_grad_hook(partial(_hand_over, master))

    @torch.no_grad()
    def refresh(self) -> None:
        for master, own in self._pairs:
            own.copy_(master)
