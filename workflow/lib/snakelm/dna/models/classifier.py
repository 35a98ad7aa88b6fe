"""Load any model as a classifier of `Rows`, and predict with it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import FastBert, RowClassifier
from snakelm.dna.models.objective import Objective
from snakelm.dna.models.pooled_folder import head_config
from snakelm.dna.tokens.tokenizer import is_plain_bert
from snakelm.errors import InputError
from snakelm.runtime.files import read_json
from snakelm.train.ranks import Ranks

PREDICTION_TOKENS = {"cpu": 8192, "cuda": 65536}


def load_classifier(
    folder: Path, task: dict[str, Any], trust_remote_code: bool, pooled: bool = False
) -> RowClassifier:
    """`task` is an encoded task's facts. A `pooled` model is loaded for its embeddings."""
    changes = head_config(Objective.of(task), task["pad_id"])
    if is_plain_bert(folder):
        return FastBert(folder, read_json(folder / "config.json") | changes)
    # Imported only on this path, because it takes seconds.
    from snakelm.dna.models.any_encoder import PlainClassifier

    return PlainClassifier(folder, changes, trust_remote_code, pooled)


@torch.no_grad()
def outputs_of(
    model: RowClassifier, rows: Rows, ranks: Ranks, compute: Callable[..., Tensor] | None = None
) -> np.ndarray:
    """For each row its logits, or what `compute` gives."""
    was_training, tokens = model.training, rows.tokens_by_row
    order = tokens.argsort(kind="stable")
    filled = tokens[order].cumsum() // PREDICTION_TOKENS[ranks.device.type]
    model.eval()
    with ranks.autocast():
        batches = np.split(order, np.flatnonzero(np.diff(filled)) + 1)
        parts = [model(rows.take(batch), compute).float().cpu() for batch in batches]
    model.train(was_training)
    return torch.cat(parts).numpy()[order.argsort()]


def try_model(
    folder: Path, token: int, pad_id: int, tokens: int, trusted: bool, pooled: bool
) -> None:
    """Read a row of the greatest length and a short one, as a job would."""
    rows, task = Rows.of([[token] * tokens, [token] * 2], [0, 0]), {"classes": ["0", "1"]}
    try:
        model = load_classifier(folder, task | {"pad_id": pad_id}, trusted, pooled)
        outputs_of(model, rows, Ranks(torch.device("cpu")))
    except InputError:
        raise
    except Exception as error:  # a model's own code may raise anything
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise InputError(folder, f"cannot classify {tokens} tokens here. {cause}") from error
