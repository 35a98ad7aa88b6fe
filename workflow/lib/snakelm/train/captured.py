"""Replay a small model's updates as CUDA graphs: launching its kernels takes longer than they do.

Each shape of batch gets two graphs, one for the gradient and one for the optimiser. Between them
the trainer reads the loss and decides, as it does without graphs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from snakelm.runtime import fast_paths
from snakelm.train.loop import StepMetrics, Trainer

SAME = 1e-2


@dataclass(frozen=True)
class _Graphs:
    inputs: list[Tensor]
    gradient: torch.cuda.CUDAGraph
    measured: Tensor
    step: torch.cuda.CUDAGraph


class CapturedUpdates:
    def __init__(self, trainer: Trainer, loss_of: Callable[..., Tensor], enabled: bool) -> None:
        """`loss_of` takes a batch's arrays as tensors, and must not wait for the device."""
        self._trainer, self._loss_of, self._device = trainer, loss_of, trainer.ranks.device
        self._enabled = enabled
        self._graphs: dict[object, _Graphs] = {}
        self._rate = torch.zeros((), device=self._device)
        if enabled:
            # A pair of graphs leaves nothing for later, so all pairs can share their memory.
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def _on_device(self, batch: Sequence[np.ndarray]) -> list[Tensor]:
        return [torch.from_numpy(array).to(self._device, non_blocking=True) for array in batch]

    def _capture(self, shapes: object, inputs: list[Tensor]) -> None:
        """Capture, and check against the plain gradient. Weights and random state stay as is."""
        trainer, draws = self._trainer, torch.cuda.get_rng_state()
        gradient, step = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        try:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                expected = trainer.gradient([self._loss_of(*inputs)]).cpu()
                trainer.optimiser.zero_grad()
                with torch.cuda.graph(gradient, self._pool, self._stream):
                    measured = trainer.gradient([self._loss_of(*inputs)])
                for group in trainer.optimiser.param_groups:
                    group.update(lr=self._rate, capturable=True)
                with torch.cuda.graph(step, self._pool, self._stream):
                    trainer.optimiser.step()
            torch.cuda.set_rng_state(draws)
            gradient.replay()
            if not torch.allclose(found := measured.cpu(), expected, SAME, equal_nan=True):
                raise fast_paths.Differs(f"loss and norm {found.tolist()}, not {expected.tolist()}")
        finally:
            trainer.optimiser.zero_grad()
            torch.cuda.set_rng_state(draws)
        self._graphs[shapes] = _Graphs(inputs, gradient, measured, step)

    def update(self, batch: Sequence[np.ndarray]) -> StepMetrics:
        shapes = tuple(array.shape for array in batch)
        if self._enabled and shapes not in self._graphs:
            self._enabled = fast_paths.holds(
                "cuda_graphs", lambda: self._capture(shapes, self._on_device(batch))
            )
        if not self._enabled:
            return self._trainer.update([self._loss_of(*self._on_device(batch))])
        graphs = self._graphs[shapes]
        for tensor, array in zip(graphs.inputs, batch, strict=True):
            tensor.copy_(torch.from_numpy(array), non_blocking=True)
        graphs.gradient.replay()

        def step(rate: float) -> None:
            self._rate.fill_(rate)
            graphs.step.replay()

        return self._trainer.apply(graphs.measured, step)
