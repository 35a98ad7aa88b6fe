"""Run a decoder's layers over a pack: compiled, or as they are; and within the GPU's memory."""

import math
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from snakelm.train.attention import BranchLayout, TreeLayout
from snakelm.train.packing import Pack

# Of the GPU memory that is free before a pass, the share that activations may fill.
ACTIVATION_SHARE = 0.8
# A chunk of logits, the head's gradient, and the backward pass of one layer.
WORKSPACE_BYTES = 7e9
# With this fusion, each range of pack sizes is compiled anew, and torch stops after eight.
COMPILER_OPTIONS: Any = {"triton.mix_order_reduction": False}
# Not kept on the layer: the compiler takes the size of whatever a module holds as fixed.
_last_layer = SimpleNamespace(read_rows=None)


def layers_to_recompute(config: Any, tokens: int, spare_bytes: float, compiled: bool) -> int:
    """How many layers must drop their activations, in bfloat16, for the others' to fit."""
    inner, width, layers = config.intermediate_size, config.hidden_size, config.num_hidden_layers
    kept = 6 * inner + 14 * width if compiled else 8 * inner + 38 * width
    excess = layers * kept - ACTIVATION_SHARE * (spare_bytes - WORKSPACE_BYTES) / tokens
    return min(layers, max(0, math.ceil(excess / (kept - 2 * width))))


def _note_read_rows(_layer: Any, _args: Any, keywords: dict[str, Any]) -> None:
    _last_layer.read_rows = getattr(keywords["layout"], "read_rows", None)


def _on_read_rows(forward: Any, hidden: Tensor) -> Tensor:
    if (read := _last_layer.read_rows) is None:
        return forward(hidden)
    output = forward(hidden.index_select(1, read))
    return output.new_zeros(*hidden.shape[:2], output.shape[2]).index_copy(1, read, output)


def _skip_unread_rows(layer: Any) -> None:
    """Make the last layer compute only keys and values for rows whose output nobody reads."""
    layer.register_forward_pre_hook(_note_read_rows, with_kwargs=True)
    for module in (
        layer.self_attn.q_proj,
        layer.self_attn.o_proj,
        layer.post_attention_layernorm,
        layer.mlp,
    ):
        module.forward = partial(_on_read_rows, module.forward)


def _compile_for_trees(layer: Any) -> None:
    """Layers of one shape share the compiled code, and so do packs of every length."""
    plain = layer.forward
    compiled = cache(lambda: torch.compile(plain, fullgraph=True, options=COMPILER_OPTIONS))

    def forward(hidden: Tensor, **keywords: Any) -> Tensor:
        layout = keywords["layout"]
        if not isinstance(layout, TreeLayout):
            return plain(hidden, **keywords)
        for by_row in (hidden, *keywords["position_embeddings"]):
            torch._dynamo.maybe_mark_dynamic(by_row, 1)
        for tensor in (layout.ends, layout.read_rows):
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        for by_block in layout.block_lists:
            torch._dynamo.maybe_mark_dynamic(by_block, list(range(2, by_block.ndim)))
        return compiled()(hidden, **keywords)

    layer.forward = forward


def prepare_layers(decoder: Any) -> None:
    _skip_unread_rows(decoder.layers[-1])
    for layer in decoder.layers:
        _compile_for_trees(layer)


def read_states(decoder: Any, pack: Pack, compiled: bool, recomputed: int) -> Tensor:
    """The final hidden state of each row that is read. The first `recomputed` layers keep none."""
    tokens, positions = pack.tokens, pack.positions
    layout = TreeLayout.of(pack) if compiled else BranchLayout(pack, len(decoder.layers) - 1)
    if isinstance(layout, TreeLayout):
        padding = 0, len(layout.ends) - len(tokens)
        tokens, positions = pad(tokens, padding), pad(positions, padding)
    hidden = decoder.embed_tokens(tokens[None])
    shared = {"position_embeddings": decoder.rotary_emb(hidden, positions[None]), "layout": layout}
    for number, layer in enumerate(decoder.layers):
        run = partial(checkpoint, layer, use_reentrant=False) if number < recomputed else layer
        hidden = run(hidden, **shared)
    return decoder.norm(hidden[0].index_select(0, pack.read_rows))
