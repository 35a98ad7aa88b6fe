"""The processes of one training run: one, or one per GPU under torchrun."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from snakelm.llm.torch_device import torch_device

# Other ranks wait while the first starts vLLM or plays a whole step's episodes.
PATIENCE = timedelta(hours=4)


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    size: int = 1
    # Waiting on this group leaves the GPU to vLLM; waiting on NCCL would spin on it.
    host_group: Any = None

    @property
    def compute_type(self) -> torch.dtype:
        return torch.bfloat16 if self.device.type == "cuda" else torch.float32

    @property
    def gpu_bytes(self) -> int:
        return torch.cuda.get_device_properties(self.device).total_memory

    def collect(self, value: Any) -> list[Any]:
        """Each rank's `value`, on every rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.host_group)
        return values

    def share(self, value: Any) -> Any:
        """The first rank's `value`, on every rank."""
        if self.size == 1:
            return value
        box = [value]
        dist.broadcast_object_list(box, src=0, group=self.host_group)
        return box[0]

    def total(self, values: Tensor) -> Tensor:
        values = values.detach().cpu().clone()
        if self.size > 1:
            dist.all_reduce(values, group=self.host_group)
        return values

    def any(self, flag: bool) -> bool:
        return flag if self.size == 1 else bool(self.total(torch.tensor(int(flag))))

    def wait(self) -> None:
        self.any(False)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.device.type == "cuda")

    def place(self, model: nn.Module, blocks: Iterable[nn.Module] = ()) -> None:
        """Move `model` to the device; over several ranks, shard it, block by block."""
        if self.size == 1:
            model.to(self.device)
            return
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        mesh = init_device_mesh(self.device.type, (self.size,))
        precision = MixedPrecisionPolicy(
            self.compute_type, torch.float32, cast_forward_inputs=False
        )
        for module in (*blocks, model):
            fully_shard(module, mesh=mesh, mp_policy=precision)


def whole(tensor: Any) -> Tensor:
    """A sharded tensor in full. Every rank must call this."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


@contextmanager
def join_ranks(device: str) -> Iterator[Ranks]:
    here = torch_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(here)
        return
    # A run never spans nodes, and nodes are shared with other users.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    dist.init_process_group("nccl" if device == "cuda" else "gloo", timeout=PATIENCE)
    host_group = dist.new_group(backend="gloo", timeout=PATIENCE)
    yield Ranks(here, dist.get_rank(), dist.get_world_size(), host_group)
    dist.destroy_process_group()
