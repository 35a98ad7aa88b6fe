"""Write the folder of a mean-pooled model, without waiting for torch to load."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from snakelm.dna.models.objective import PROBLEM_TYPES, Objective
from snakelm.runtime.files import write_json

MODEL_TYPE, ENCODER = "mean-pooled", "encoder"
CLASSES = {
    "AutoConfig": "mean_pooled.MeanPooledConfig",
    "AutoModelForSequenceClassification": "mean_pooled.MeanPooled",
}


def head_config(objective: Objective, pad_id: int) -> dict[str, Any]:
    """What a task sets in a model's config."""
    return {
        "id2label": {str(number): name for number, name in enumerate(objective.classes)},
        "label2id": {name: number for number, name in enumerate(objective.classes)},
        "problem_type": PROBLEM_TYPES[objective.kind],
        # The released EvoLen config says 0, which in its tokenizer is a real token.
        "pad_token_id": pad_id,
    }


def write_head(folder: Path, config: dict[str, Any], has_code: bool, **head: np.ndarray) -> None:
    """All but the encoder, which goes into the subfolder `ENCODER`."""
    own = {"model_type": MODEL_TYPE, "auto_map": CLASSES, "encoder_has_code": has_code}
    write_json(folder / "config.json", config | own)
    weights = {name: np.ascontiguousarray(part, np.float32) for name, part in head.items()}
    save_file(weights, folder / "head.safetensors")
    shutil.copyfile(Path(__file__).with_name("mean_pooled.py"), folder / "mean_pooled.py")
