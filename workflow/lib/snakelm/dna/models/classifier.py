"""Load any encoder as a classifier of `Rows`, and predict with it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import FastBert, RowClassifier, takes_fast_path
from snakelm.errors import InputError
from snakelm.runtime.files import read_json
from snakelm.train.ranks import Ranks

PREDICTION_TOKENS = {"cpu": 8192, "cuda": 65536}


class PlainClassifier(RowClassifier):
    def __init__(self, folder: Path, changes: dict[str, Any], trust_remote_code: bool) -> None:
        super().__init__()
        # Imported only on this path, because it takes seconds.
        from snakelm.llm.hf import transformers

        self._pad_id = changes["pad_token_id"]
        self.model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder,
            dtype=torch.float32,
            trust_remote_code=trust_remote_code,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **changes | {"id2label": dict(enumerate(changes["id2label"].values()))},
        )
        fresh = [*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])]
        for name in fresh:
            if name.startswith(f"{self.model.base_model_prefix}.") and "pooler" not in name:
                raise InputError(folder, f"has no {name} of the shape that config.json gives")

    def arrays(self, rows: Rows) -> list[np.ndarray]:
        return list(rows.padded(self._pad_id))

    def logits(self, ids: Tensor, real: Tensor) -> Tensor:
        return self.model(input_ids=ids, attention_mask=real.long()).logits

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)


Classifier = FastBert | PlainClassifier


def load_classifier(
    folder: Path, classes: list[str], pad_id: int, trust_remote_code: bool
) -> Classifier:
    config = read_json(folder / "config.json")
    changes = {
        "id2label": {str(number): name for number, name in enumerate(classes)},
        "label2id": {name: number for number, name in enumerate(classes)},
        # The released EvoLen config says 0, which in its tokenizer is a real token.
        "pad_token_id": pad_id,
    }
    if takes_fast_path(folder, config):
        return FastBert(folder, config | changes)
    return PlainClassifier(folder, changes, trust_remote_code)


@torch.no_grad()
def log_probabilities(model: Classifier, rows: Rows, ranks: Ranks) -> np.ndarray:
    """A row per row, a column per class."""
    model.eval()
    order = rows.lengths.argsort(kind="stable")
    filled = rows.lengths[order].cumsum() // PREDICTION_TOKENS[ranks.device.type]
    with ranks.autocast():
        parts = [
            model(rows.take(part)) for part in np.split(order, np.flatnonzero(np.diff(filled)) + 1)
        ]
    model.train()
    return torch.cat(parts).float().log_softmax(1).cpu().numpy()[order.argsort()]
