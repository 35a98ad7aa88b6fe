"""Keys and values for the embedded engine: one batch's, and those kept from earlier batches."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

BLOCK_TOKENS = 16


def _block_hashes(tokens: list[int]) -> Iterator[int]:
    """For each whole block, a hash of all tokens up to its end."""
    chain = 0
    for end in range(BLOCK_TOKENS, len(tokens) + 1, BLOCK_TOKENS):
        chain = hash((chain, *tokens[end - BLOCK_TOKENS : end]))
        yield chain


class PrefixCache:
    """Maps prefixes to tensors of shape (layer, key or value, head, position, width)."""

    def __init__(self, max_bytes: float = float("inf")) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._by_prefix: dict[int, Tensor] = {}
        self._entries: OrderedDict[int, tuple[list[int], Tensor]] = OrderedDict()

    def longest(self, tokens: list[int]) -> tuple[int, Tensor | None]:
        length, found = 0, None
        for prefix in _block_hashes(tokens):
            if prefix not in self._by_prefix:
                break
            length, found = length + BLOCK_TOKENS, self._by_prefix[prefix]
        return length, found

    def add(self, tokens: list[int], states: Tensor) -> None:
        prefixes = list(_block_hashes(tokens))
        self._by_prefix.update(dict.fromkeys(prefixes, states))
        self._entries[id(states)] = prefixes, states
        self._bytes += states.nbytes
        while self._bytes > self._max_bytes:
            old_prefixes, old = self._entries.popitem(last=False)[1]
            self._bytes -= old.nbytes
            for prefix in old_prefixes:
                if self._by_prefix.get(prefix) is old:
                    del self._by_prefix[prefix]


@dataclass(frozen=True)
class Span:
    """Prompt positions `start` to `end` of one row; `known` holds the ones before."""

    row: Tensor
    start: int
    end: int
    known: Tensor | None


@dataclass(frozen=True)
class Prefill:
    """The new parts of several prompts, laid end to end in one model call."""

    spans: list[Span]

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        layer, scale = module.layer_idx, module.scaling
        sizes = [span.end - span.start for span in self.spans]
        new_states = torch.cat([key, value]).split(sizes, dim=2)
        outputs = []
        for span, queries, new in zip(self.spans, query.split(sizes, 2), new_states, strict=True):
            states = span.row[layer, :, :, : span.end]
            # Copied layer by layer, because `known` may be an earlier row of this same call.
            if span.known is not None:
                states[:, :, : span.start] = span.known[layer, :, :, : span.start]
            states[:, :, span.start :] = new
            positions = torch.arange(span.end, device=query.device)
            mask = positions <= positions[span.start :, None] if span.start else None
            outputs.append(
                scaled_dot_product_attention(
                    *(queries, states[:1], states[1:], mask),
                    is_causal=mask is None,
                    scale=scale,
                    enable_gqa=True,
                )
            )
        return torch.cat(outputs, dim=2).transpose(1, 2)


class Decode:
    """One new token for each row of `rows`, at its own position."""

    def __init__(self, rows: Tensor, positions: Tensor) -> None:
        visible = int(positions.max()) + 1
        self._rows = rows[..., :visible, :]
        self._where = torch.arange(len(rows), device=rows.device), positions
        self._mask = torch.arange(visible, device=rows.device) <= positions.view(-1, 1, 1, 1)

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        layer, scale = module.layer_idx, module.scaling
        keys, values = self._rows[:, layer].unbind(1)
        row, position = self._where
        keys[row, :, position], values[row, :, position] = key[:, :, 0], value[:, :, 0]
        # The heads that share a key head stand in for positions, so keys are not repeated.
        grouped = query.reshape(len(query), key.shape[1], -1, query.shape[-1])
        output = scaled_dot_product_attention(grouped, keys, values, self._mask, scale=scale)
        return output.reshape(len(query), 1, -1, query.shape[-1])
