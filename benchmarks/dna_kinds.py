"""Time each kind of task against classification, and a probe sweep against a fine-tuning sweep.

All kinds have the sequences of one real task, and labels made from their letters.
"""

import json
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import harness

import pandas as pd

from dna_sweep import DATA, config_of, write_model
from snakelm.config import merge
from snakelm.dna.data.layout import find_tasks
from snakelm.runtime.store import read_result
from support import compute, plan_of, runs_of

TASK = "GUE/prom/prom_core_tata"
LABELS = {
    "classification": lambda bases: int("TATAA" in bases),
    "regression": lambda bases: bases.count("G") / len(bases),
    "multilabel": lambda bases: ";".join(str(int(m in bases)) for m in ("TATAA", "GGCG", "CCAA")),
}


def write_tasks(folder):
    folder.mkdir()
    sequences = pd.read_csv(find_tasks(DATA)[TASK] / "train.csv").sequence
    for kind, label in LABELS.items():
        table = pd.DataFrame({"sequence": sequences, "label": sequences.map(label)})
        table.to_csv(folder / f"{kind}.csv", index=False)


def seconds_by_kind(scratch):
    config = config_of(scratch / "kinds", "cpu", scratch / "model", None, 3, [1, 2, 3], 1e-3)
    plan, seconds = plan_of(merge(config, {"dna": {"data": str(scratch / "tasks")}})), {}
    # Kinds take turns, so that a slow spell of the machine falls on all.
    for run in sorted(runs_of(plan, "finetune_encoder"), key=lambda r: r.order["settings"]["seed"]):
        compute(plan, run)
        (attempt,) = read_result(run.folder)["attempts"]
        seconds.setdefault(run.order["settings"]["task"], []).append(attempt["seconds"])
    return {kind: median(own) for kind, own in seconds.items()}


def sweep(scratch, tuning):
    """The default eight epochs, at two rates and three seeds, as far as the tables."""
    config = config_of(scratch / tuning, "cpu", scratch / "model", [TASK], 8, [1, 2, 3], 1e-3)
    config = merge(config, {"dna": {"tuning": tuning, "learning_rates": [3e-4, 1e-3]}})
    started = perf_counter()
    harness.run_workflow(config, f"{scratch}/{tuning}/dna/runs.csv")
    (row,) = harness.read_csv(scratch / tuning / "dna/summary.csv")
    return {"seconds": perf_counter() - started, "test_mcc": float(row["test_mcc"])}


def main():
    with tempfile.TemporaryDirectory() as name:
        write_model((scratch := Path(name)) / "model", layers=2, width=128)
        write_tasks(scratch / "tasks")
        kinds = seconds_by_kind(scratch)
        sweeps = {tuning: sweep(scratch, tuning) for tuning in ("full", "probe")}
    ratios = {kind: seconds / kinds["classification"] for kind, seconds in kinds.items()}
    ratios["probe_speedup"] = sweeps["full"]["seconds"] / sweeps["probe"]["seconds"]
    print(json.dumps({"ratios": ratios, "seconds": kinds} | sweeps))


if __name__ == "__main__":
    main()
