"""The disk that the due runs will fill. Models and checkpoints are nearly all of it."""

import re
import shutil
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.plan.runs import Input, Plan, Run
from snakelm.runtime.files import read_json
from snakelm.runtime.inventory import Stored

# Float32 weights, and AdamW's two moments.
CHECKPOINT_BYTES = 12
# For a model that has not been fetched, and whose name gives no size: about a BERT-base.
USUAL_WEIGHTS = 1e8
_SIZE_IN_NAME = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([mb])(?![a-z0-9])", re.IGNORECASE)
LANGUAGE_MODEL_STAGES = ("fit_reflector", "reinforce_reflector", "warm_start_shopper")


@dataclass(frozen=True)
class Disk:
    lasting: float
    peak: float

    def __str__(self) -> str:
        peak, lasting = self.peak / 1e9, self.lasting / 1e9
        return f"about {peak:,.0f} GB more at the peak, of which {lasting:,.0f} GB stay"


def weights_in_name(name: str) -> float:
    sizes = _SIZE_IN_NAME.findall(name)
    scales = {"m": 1e6, "b": 1e9}
    return max((float(size) * scales[unit.lower()] for size, unit in sizes), default=USUAL_WEIGHTS)


@cache
def _weights_in_folder(folder: Path) -> float:
    config = read_json(folder / "config.json")
    halved = "16" in str(config.get("dtype") or config.get("torch_dtype"))
    files = list(folder.glob("*.safetensors")) or folder.glob("*.bin")
    return sum(file.stat().st_size for file in files) / (2 if halved else 4)


def _weights(model: Input) -> float:
    if model.producer and not model.is_ready:
        return _weights_of(model.producer)
    return _weights_in_folder(Path(model.path)) if Path(model.path, "config.json").exists() else 0


def _weights_of(run: Run) -> float:
    """Of the model that `run` fetches or trains."""
    stage, settings = run.spec["stage"], run.spec["settings"]
    if stage == "download_source":
        return weights_in_name(settings["repo"]) * (settings["repo_type"] == "model")
    if stage == "pretrain_encoder":
        return 12 * settings["layers"] * settings["width"] ** 2
    start = run.inputs.get("model") or run.inputs.get("start")
    return _weights(start) if start else 0


def _bytes_per_weight(run: Run) -> tuple[int, int, bool]:
    """In the run's model and in its checkpoint, and whether the checkpoint outlives the run."""
    stage, sampled = run.spec["stage"], 2 if run.spec["device"] == "cuda" else 4
    if stage == "train_shopper":
        return sampled, CHECKPOINT_BYTES + sampled, True
    if stage in LANGUAGE_MODEL_STAGES:
        return sampled, CHECKPOINT_BYTES, False
    if stage == "finetune_encoder":
        # Few last until their first checkpoint.
        return 4 * run.spec["settings"]["keep_models"], 0, False
    others = {"pretrain_encoder": (4, CHECKPOINT_BYTES, False), "download_source": (2, 0, False)}
    return others.get(stage, (0, 0, False))


def disk_needed(plan: Plan, due: Collection[Run]) -> Disk:
    """If all runs of a stage go at once, and one at a time is writing its next checkpoint."""
    lasting = passing = largest = 0.0
    for runs in plan.by_study().values():
        by_stage = Counter[str]()
        for run in runs.intersection(due):
            model, checkpoint, stays = _bytes_per_weight(run)
            if not model + checkpoint:
                continue
            weights, written = _weights_of(run), Stored(Path(run.folder)).size
            lasting += max(0, weights * (model + checkpoint * stays) - written * stays)
            by_stage[run.spec["stage"]] += int(max(0, weights * checkpoint - written) * (not stays))
            largest = max(largest, weights * checkpoint)
        passing += max(by_stage.values(), default=0)
    return Disk(lasting, lasting + passing + largest)


def require_disk(plan: Plan, due: Collection[Run]) -> None:
    results = Path(plan.results).absolute()
    free = shutil.disk_usage(next(filter(Path.exists, (results, *results.parents)))).free
    if (needed := disk_needed(plan, due)).peak > free:
        raise SnakelmError(
            f"results: the due runs take {needed}, and {plan.results} has {free / 1e9:,.0f} GB "
            "free. Name a folder on a larger disk, run one study at a time, or `snakelm prune`."
        )
