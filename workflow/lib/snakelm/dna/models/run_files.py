"""The files that every run on a task leaves, whether it tuned a model or probed one."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from snakelm.dna.models.objective import Objective
from snakelm.runtime.files import atomic, write_json
from snakelm.runtime.job import Job, Summary


def record_predictions(
    job: Job, task: dict[str, Any], found: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> Summary:
    """`found` has the labels and the predictions of dev and of test. Returns their scores."""
    objective, summary = Objective.of(task), Summary()
    for split, pair in found.items():
        summary |= {f"{split}_{name}": value for name, value in objective.scores(*pair).items()}
        objective.write_predictions(job.folder / f"predictions-{split}.csv", *pair)
    write_json(job.folder / "labels.json", objective.classes)
    collapsed = objective.is_constant(found["test"][1])
    return summary | {"predicts_one_class": collapsed, "task_check": task}


@contextmanager
def model_folder(job: Job) -> Iterator[Path]:
    """With the tokenizer in it."""
    with atomic(job.folder / "model") as scratch:
        shutil.copytree(job.inputs["tokens"] / "tokenizer", scratch, copy_function=shutil.copyfile)
        yield scratch
