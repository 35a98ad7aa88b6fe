"""transformers' BERT classifier, with the same weights and the same arithmetic, but less of it.

Padding reaches no linear layer, the last layer is computed for position 0 alone, and loading
does not wait for transformers to import.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from snakelm.dna.data.rows import Rows
from snakelm.errors import InputError
from snakelm.runtime.files import write_json

WEIGHTS = "model.safetensors"
# On the CPU, attention goes in groups of like length whose scores fit the cache.
GROUP_SCORES = 1 << 17


def dropout(values: Tensor, rate: float) -> Tensor:
    if not rate or values.is_cuda:
        return functional.dropout(values, rate)
    # torch draws a double per element on the CPU, which takes a third of a small model's step.
    size, cut = values.numel(), round(rate * 65536)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-size // 4))
    kept = (bits.view(np.uint16)[:size] >= cut) * np.float32(65536 / (65536 - cut))
    return values * torch.from_numpy(kept).view(values.shape)


@dataclass(frozen=True)
class _Layout:
    """Rows in rising length, in groups that are each padded to one length."""

    # The token behind each padded place, the places that are real, and each row's first token.
    padded: Tensor
    real: Tensor
    firsts: Tensor
    # Per group, shaped (rows, 1, 1, length): 0 at real keys and -inf at padding.
    biases: Sequence[Tensor]


def lay_out(rows: Rows, for_gpu: bool) -> list[np.ndarray]:
    """The arguments of `FastBert.logits`.

    For a GPU all rows are one group, and sizes are rounded up so that few shapes occur. Nothing
    reads the tokens that this adds.
    """
    order = rows.lengths.argsort(kind="stable")
    rows = rows.take(order)
    padded, masks, end = list[np.ndarray](), list[np.ndarray](), len(rows)
    while end:
        longest = int(rows.lengths[end - 1])
        start = 0 if for_gpu else max(0, end - 1 - GROUP_SCORES // longest**2)
        real = (
            np.arange(_rounded(longest, 16) if for_gpu else longest) < rows.lengths[start:end, None]
        )
        padded.insert(0, (rows.starts[start:end, None] + np.arange(real.shape[1]) * real).ravel())
        masks.insert(0, real)
        end = start
    by_token = [rows.tokens, rows.positions, np.flatnonzero(np.concatenate(masks, axis=None))]
    if for_gpu:
        filler = np.zeros(_rounded(len(rows.tokens), 128) - len(rows.tokens), np.int32)
        by_token = [np.concatenate([array, filler]) for array in by_token]
    biases = [np.where(real, np.float32(0), np.float32(-np.inf))[:, None, None] for real in masks]
    return [*by_token, np.concatenate(padded), rows.starts, order.argsort(), *biases]


def _rounded(size: int, least_step: int) -> int:
    """Up to a multiple of `least_step`, or of a power of two under an eighth of `size`."""
    step = max(least_step, 1 << max(0, size.bit_length() - 4))
    return -(-size // step) * step


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    if not rate or query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, bias.to(query), rate)
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    return dropout(scores.add_(bias).softmax(-1), rate) @ value


def _named(**modules: nn.Module) -> Any:
    return nn.ModuleDict(modules)


class _Layer(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self._heads = config["num_attention_heads"]
        self._rates = (
            config.get("hidden_dropout_prob", 0.1),
            config.get("attention_probs_dropout_prob", 0.1),
        )

        def output(inputs: int) -> nn.Module:
            norm = nn.LayerNorm(width, config.get("layer_norm_eps", 1e-12))
            return _named(dense=nn.Linear(inputs, width), LayerNorm=norm)

        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value")}
        self.attention = nn.ModuleDict({"self": _named(**projections), "output": output(width)})
        self.intermediate = _named(dense=nn.Linear(width, inner))
        self.output = output(inner)

    def _add(self, block: Any, values: Tensor, residual: Tensor) -> Tensor:
        return block.LayerNorm(
            dropout(block.dense(values), self._rates[0] * self.training) + residual
        )

    def forward(self, hidden: Tensor, layout: _Layout, only_first: bool) -> Tensor:
        project: Any = self.attention["self"]
        counts, width = [len(bias) for bias in layout.biases], hidden.shape[1]
        places = [bias.numel() for bias in layout.biases]

        def by_head(values: Tensor, sizes: list[int]) -> list[Tensor]:
            return [
                part.view(rows, -1, self._heads, width // self._heads).transpose(1, 2)
                for part, rows in zip(values.split(sizes), counts, strict=True)
            ]

        def spread(linear: nn.Module) -> list[Tensor]:
            return by_head(linear(hidden).index_select(0, layout.padded), places)

        keys, values = spread(project.key), spread(project.value)
        if only_first:
            hidden = hidden.index_select(0, layout.firsts)
        queries = by_head(project.query(hidden), counts) if only_first else spread(project.query)
        groups = zip(queries, keys, values, layout.biases, strict=True)
        rate = self._rates[1] * self.training
        mixed = torch.cat(
            [_attend(*group, rate).transpose(1, 2).reshape(-1, width) for group in groups]
        )
        mixed = mixed if only_first else mixed.index_select(0, layout.real)
        hidden = self._add(self.attention["output"], mixed, hidden)
        return self._add(self.output, functional.gelu(self.intermediate.dense(hidden)), hidden)


def _means(values: Tensor, lengths: Tensor) -> Tensor:
    """Of each run of `lengths` values."""
    return torch.segment_reduce(values.float(), "mean", lengths=lengths.to(values.device))


class RowClassifier(nn.Module, ABC):
    """Classifies in two halves, so that a CUDA graph can replay the second."""

    arrays: Callable[[Rows], list[np.ndarray]]
    logits: Callable[..., Tensor]
    # The mean of each row's last hidden states.
    embeddings: Callable[..., Tensor]
    save: Callable[[Path], None]

    @property
    @abstractmethod
    def body(self) -> nn.Module:
        """What was pre-trained."""

    @property
    @abstractmethod
    def head(self) -> nn.Linear:
        """The last layer."""

    def forward(self, rows: Rows, compute: Callable[..., Tensor] | None = None) -> Tensor:
        device, arrays = next(self.parameters()).device, self.arrays(rows.flat)
        batch = (torch.from_numpy(array).to(device, non_blocking=True) for array in arrays)
        outputs = (compute or self.logits)(*batch)
        return outputs if rows.views is None else _means(outputs, torch.from_numpy(rows.views))


class FastBert(RowClassifier):
    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        """`config` is the checkpoint's, with the task's `id2label` and the tokenizer's pad id."""
        super().__init__()
        self.config, width = config, config["hidden_size"]
        self.bert = _named(
            embeddings=_named(
                word_embeddings=nn.Embedding(config["vocab_size"], width, config["pad_token_id"]),
                position_embeddings=nn.Embedding(config.get("max_position_embeddings", 512), width),
                token_type_embeddings=nn.Embedding(config.get("type_vocab_size", 2), width),
                LayerNorm=nn.LayerNorm(width, config.get("layer_norm_eps", 1e-12)),
            ),
            encoder=_named(
                layer=nn.ModuleList(_Layer(config) for _ in range(config["num_hidden_layers"]))
            ),
            pooler=_named(dense=nn.Linear(width, width)),
        )
        self.classifier = nn.Linear(width, len(config["id2label"]))
        for head in (self.bert.pooler.dense, self.classifier):
            nn.init.normal_(head.weight, std=config.get("initializer_range", 0.02))
            nn.init.zeros_(head.bias)
        self._load(folder / WEIGHTS)

    def _load(self, file: Path) -> None:
        stored = {
            name.removeprefix("bert.")
            .replace(".gamma", ".weight")
            .replace(".beta", ".bias"): weight
            for name, weight in load_file(file).items()
        }
        for name, weight in self.named_parameters():
            found = stored.get(name.removeprefix("bert."))
            if found is not None and found.shape == weight.shape:
                weight.data.copy_(found)
            elif not name.startswith(("bert.pooler.", "classifier.")):
                raise InputError(file, f"has no {name} of the shape that config.json gives")

    def arrays(self, rows: Rows) -> list[np.ndarray]:
        return lay_out(rows, self.classifier.weight.is_cuda)

    @property
    def body(self) -> nn.Module:
        return self.bert

    @property
    def head(self) -> nn.Linear:
        return self.classifier

    def _states(self, batch: Sequence[Tensor], only_first: bool) -> Tensor:
        tokens, positions, real, padded, firsts, _, *biases = batch
        layout, tables = _Layout(padded, real, firsts, biases), self.bert.embeddings
        rate = self.config.get("hidden_dropout_prob", 0.1)
        places = tables.position_embeddings.weight + tables.token_type_embeddings.weight[0]
        hidden = tables.word_embeddings(tokens) + functional.embedding(positions, places)
        hidden = dropout(tables.LayerNorm(hidden), rate * self.training)
        for layer in self.bert.encoder.layer:
            hidden = layer(hidden, layout, only_first and layer is self.bert.encoder.layer[-1])
        return hidden

    def embeddings(self, *batch: Tensor) -> Tensor:
        unsorted, *biases = batch[5:]
        lengths = torch.cat([(bias == 0).sum((1, 2, 3)) for bias in biases])
        states = self._states(batch, only_first=False)[: int(lengths.sum())]
        return _means(states, lengths).index_select(0, unsorted)

    def logits(self, *batch: Tensor) -> Tensor:
        hidden, unsorted = self._states(batch, only_first=True), batch[5]
        if (rate := self.config.get("classifier_dropout")) is None:
            rate = self.config.get("hidden_dropout_prob", 0.1)
        pooled = dropout(self.bert.pooler.dense(hidden).tanh(), rate * self.training)
        return self.classifier(pooled).index_select(0, unsorted)

    def save(self, folder: Path) -> None:
        described = {"architectures": ["BertForSequenceClassification"], "dtype": "float32"}
        write_json(folder / "config.json", self.config | described)
        save_file(self.state_dict(), folder / WEIGHTS, {"format": "pt"})
