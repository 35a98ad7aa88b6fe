"""The disk that the due runs will fill. Models and checkpoints are nearly all of it."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.preflight.jobs import Planned
from snakelm.runtime.digests import fingerprint
from snakelm.runtime.files import read_json
from snakelm.runtime.inventory import by_recipe
from snakelm.runtime.store import Order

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


def _weights_of(order: Order, makers: Mapping[str, Order]) -> float:
    """Of the model that `order` fetches or trains. `makers` are the due jobs, by their outputs."""
    stage, settings = order["stage"], order["settings"]
    if stage == "download_source":
        return weights_in_name(settings["repo"]) * (settings["repo_type"] == "model")
    if stage == "pretrain_encoder":
        return 12 * settings["layers"] * settings["width"] ** 2
    for name in order["paths"].keys() & {"model", "start"}:
        if maker := makers.get(order["declared"].get(name)):
            return _weights_of(maker, makers)
        if Path(order["paths"][name], "config.json").exists():
            return _weights_in_folder(Path(order["paths"][name]))
    return 0


def _bytes_per_weight(order: Order) -> tuple[int, int, bool]:
    """In the run's model and in its checkpoint, and whether the checkpoint outlives the run."""
    stage, sampled = order["stage"], 2 if order["device"] == "cuda" else 4
    if stage in ("train_shopper", "train_agent"):
        is_whole = order["settings"]["steps"] and not order["settings"]["lora"]
        return sampled, (CHECKPOINT_BYTES + sampled) * bool(is_whole), True
    if stage in LANGUAGE_MODEL_STAGES:
        return sampled, CHECKPOINT_BYTES, False
    if stage == "finetune_encoder":
        # Few last until their first checkpoint.
        return 4 * order["settings"]["keep_models"], 0, False
    others = {"pretrain_encoder": (4, CHECKPOINT_BYTES, False), "download_source": (2, 0, False)}
    return others.get(stage, (0, 0, False))


def disk_needed(due: Sequence[Planned]) -> Disk:
    """If all runs of a stage go at once, and one at a time is writing its next checkpoint."""
    makers = {file: job.order for job in due for file in job.order["outputs"].values()}
    stored = by_recipe(due[0].order["results"]) if due else {}
    lasting, largest, passing = 0.0, 0.0, defaultdict[str, Counter[str]](Counter)
    for job in due:
        model, checkpoint, stays = _bytes_per_weight(order := job.order)
        earlier = stored.get(fingerprint(order["recipe"]), []) if model and stored else []
        if not model or any(run.state == "finished" for run in earlier):
            continue
        weights, written = _weights_of(order, makers), sum(run.size for run in earlier)
        lasting += max(0, weights * (model + checkpoint * stays) - written * stays)
        more = max(0, weights * checkpoint - written) * (not stays)
        passing[job.study][order["stage"]] += int(more)
        largest = max(largest, weights * checkpoint)
    at_once = sum(max(stages.values()) for stages in passing.values())
    return Disk(lasting, lasting + at_once + largest)


def require_disk(results: str, due: Sequence[Planned]) -> None:
    folder = Path(results).absolute()
    free = shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free
    if (needed := disk_needed(due)).peak > free:
        raise SnakelmError(
            f"results: the due runs take {needed}, and {results} has {free / 1e9:,.0f} GB "
            "free. Name a folder on a larger disk, run one study at a time, or `snakelm prune`."
        )
