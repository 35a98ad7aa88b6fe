"""Any transformers encoder or decoder as a classifier of `Rows`. It takes seconds to import."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import RowClassifier
from snakelm.dna.models.mean_pooled import MeanPooled, MeanPooledConfig, mean_state, takes_mask
from snakelm.dna.models.pooled_folder import ENCODER, MODEL_TYPE, write_head
from snakelm.errors import InputError
from snakelm.llm.hf import transformers
from snakelm.runtime.files import read_json


def _load(auto: Any, folder: Path, trusted: bool, **changes: Any) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
    config.update(changes)
    model, loading = auto.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        trust_remote_code=trusted,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    inner = f"{model.base_model_prefix}." * (model.base_model is not model)
    for name in (*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])):
        is_body = name.startswith(inner) and (inner or auto is transformers.AutoModel)
        if is_body and "pooler" not in name:
            raise InputError(folder, f"has no {name} of the shape that config.json gives")
    return model


def _has_a_head(folder: Path, trusted: bool) -> bool:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trusted)
    if own := getattr(config, "auto_map", None):
        return "AutoModelForSequenceClassification" in own
    return type(config) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING


class PlainClassifier(RowClassifier):
    def __init__(
        self, folder: Path, changes: dict[str, Any], trusted: bool, pooled: bool = False
    ) -> None:
        """With the architecture's own head, unless `pooled` or that cannot serve."""
        super().__init__()
        self._changes, self._trusted = changes, trusted
        numbered = changes | {"id2label": dict(enumerate(changes["id2label"].values()))}
        if read_json(folder / "config.json").get("model_type") == MODEL_TYPE:
            self.model = MeanPooled.from_pretrained(folder)
            return
        if not pooled and _has_a_head(folder, trusted):
            auto = transformers.AutoModelForSequenceClassification
            self.model = _load(auto, folder, trusted, **numbered)
            # Measurements come out in their own units, which takes a bias.
            if changes.get("problem_type") != "regression" or self.head.bias is not None:
                return
        encoder = _load(transformers.AutoModel, folder, trusted).eval()
        with torch.no_grad():
            width = mean_state(encoder, torch.zeros(1, 2, dtype=torch.long)).shape[1]
        self.model = MeanPooled(MeanPooledConfig(**numbered), encoder, width)

    @property
    def head(self) -> nn.Linear:
        return [module for module in self.model.modules() if isinstance(module, nn.Linear)][-1]

    @property
    def body(self) -> nn.Module:
        return max(
            self.model.children(), key=lambda part: sum(map(Tensor.numel, part.parameters()))
        )

    def arrays(self, rows: Rows) -> list[np.ndarray]:
        return list(rows.padded(self._changes["pad_token_id"]))

    def _over_rows(self, compute: Callable[..., Tensor], ids: Tensor, real: Tensor) -> Tensor:
        if takes_mask(self.body if isinstance(self.model, MeanPooled) else self.model):
            return compute(ids, real.long())
        # Padding would change what such a model says, so rows of one length go together.
        lengths = real.sum(1)
        parts = [compute(ids[lengths == size, :size]) for size in lengths.unique().tolist()]
        return torch.cat(parts)[lengths.argsort(stable=True).argsort()]

    def logits(self, ids: Tensor, real: Tensor) -> Tensor:
        def compute(ids: Tensor, mask: Tensor | None = None) -> Tensor:
            masked = {} if mask is None else {"attention_mask": mask}
            return self.model(input_ids=ids, **masked).logits

        return self._over_rows(compute, ids, real)

    def embeddings(self, ids: Tensor, real: Tensor) -> Tensor:
        return self._over_rows(partial(mean_state, self.model.encoder), ids, real)

    def save(self, folder: Path) -> None:
        if not isinstance(self.model, MeanPooled):
            self.model.save_pretrained(folder)
            return
        self.model.encoder.save_pretrained(folder / ENCODER)
        head = {name: part.detach().cpu().numpy() for name, part in self.head.named_parameters()}
        write_head(folder, self._changes, self._trusted, **head)
