"""Attention over a pack, in which a row sees the rows before it on its own path.

`BranchLayout` makes a call for each branch, and runs anywhere. `TreeLayout` makes one call for
the whole pack, and must be compiled.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import pad, scaled_dot_product_attention

from snakelm.train.packing import Pack

BLOCK = 128
# Every pack is padded to whole blocks, which the compiler cannot know of a varying length.
KERNEL_OPTIONS: Any = {"IS_DIVISIBLE": True, "BACKEND": "TRITON"}


@dataclass(frozen=True)
class BranchLayout:
    """In the last layer, only the rows that are read get any attention."""

    pack: Pack
    last_layer: int

    @property
    def read_rows(self) -> Tensor:
        return self.pack.read_rows

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        branches, last = self.pack.branches, module.layer_idx == self.last_layer
        if last:
            query = query.index_select(2, self.read_rows)
        wanted = [b.read if last else [range(b.shared, len(b.rows))] for b in branches]
        queries = iter(query.split([len(run) for runs in wanted for run in runs], 2))
        # One gather for all branches: each one's backward pass would fill a pack-sized tensor.
        rows, lengths = torch.cat([b.rows for b in branches]), [len(b.rows) for b in branches]
        states = torch.cat([key, value]).index_select(2, rows).split(lengths, 2)
        outputs = [
            _attend_run(next(queries), both[:, :, : run.stop], module.scaling)
            for runs, both in zip(wanted, states, strict=True)
            for run in runs
        ]
        output = torch.cat(outputs, dim=2).transpose(1, 2)
        if last:
            everywhere = output.new_zeros(1, key.shape[2], *output.shape[2:])
            return everywhere.index_copy(1, self.read_rows, output)
        return output


def _attend_run(query: Tensor, keys_and_values: Tensor, scale: float) -> Tensor:
    """Causal attention for queries at the last positions of the keys."""
    before = keys_and_values.shape[2] - query.shape[2]
    causal = before <= query.shape[2]
    # CUDA's fast kernels take a mask or grouped heads, but not both; and on the CPU, the
    # backward pass uses no more threads than there are key heads.
    idle_threads = not query.is_cuda and keys_and_values.shape[1] < torch.get_num_threads()
    if idle_threads or not causal:
        repeats = query.shape[1] // keys_and_values.shape[1]
        keys_and_values = keys_and_values.repeat_interleave(repeats, 1)
    key, value = keys_and_values.split(1)
    if causal:
        # Idle queries in front keep the causal kernel, which skips half of the work.
        query = pad(query, (0, 0, before, 0)) if before else query
        return scaled_dot_product_attention(
            query, key, value, is_causal=True, scale=scale, enable_gqa=True
        )[:, :, before:]
    positions = torch.arange(key.shape[2], device=query.device)
    return scaled_dot_product_attention(
        query, key, value, positions <= positions[before:, None], scale=scale
    )


def _listed(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of flags, how many are set, and the columns with the set ones first."""
    columns = blocks.int().argsort(dim=1, descending=True, stable=True)
    return blocks.sum(1).int()[None, None], columns.int().contiguous()[None, None]


@dataclass(frozen=True)
class TreeLayout:
    """Rows are in depth-first order, so row k is seen by the rows from k up to `ends[k]`."""

    ends: Tensor
    read_rows: Tensor
    # Which blocks of keys each block of queries sees in part and in full, then the reverse.
    block_lists: tuple[Tensor, ...]

    @classmethod
    def of(cls, pack: Pack) -> Self:
        """Padding rows follow the pack's, and see only themselves."""
        size, device = len(pack.ends), pack.ends.device
        # At least two blocks: a size of one would be compiled as a case of its own.
        padded = max(2, -(-size // BLOCK)) * BLOCK
        ends = torch.cat([pack.ends, torch.arange(size, padded, device=device) + 1]).int()
        keys = torch.arange(0, padded, BLOCK, device=device)
        queries, (least, most) = keys[:, None], ends.view(-1, BLOCK).aminmax(dim=1)
        full = (keys < queries) & (queries + BLOCK <= least)
        partial = (keys <= queries) & (queries < most) & ~full
        lists = [part for blocks in (partial, full, partial.T, full.T) for part in _listed(blocks)]
        return cls(ends, pack.read_rows, tuple(lists))

    def mask(self) -> BlockMask:
        ends = self.ends

        def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query < ends[key])

        parts: Any = *self.block_lists, (BLOCK, BLOCK), sees
        return BlockMask((len(ends), len(ends)), *parts)

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        output: Any = flex_attention(
            query,
            key,
            value,
            block_mask=self.mask(),
            scale=module.scaling,
            enable_gqa=True,
            kernel_options=KERNEL_OPTIONS,
        )
        return output.transpose(1, 2)
