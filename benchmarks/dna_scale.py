"""Time and peak memory of the dna stages that read large files, on generated input."""

import argparse
import json
import tempfile
from pathlib import Path

import harness  # noqa: F401

import numpy as np

from snakelm.runtime.store import read_result
from support import launch, plan_of, prepare, runs_of

CHROMOSOME_MB = 30
STAGES = ("learn_merges", "build_corpus", "read_task")


def random_lines(draws, count, width, ending=b"\n"):
    bases = np.frombuffer(b"AAACCGGTTT", np.uint8)[
        draws.integers(10, size=(count, width), dtype=np.uint8)
    ]
    return np.hstack([bases, np.tile(np.frombuffer(ending, np.uint8), (count, 1))]).tobytes()


def measure(folder, megabases, rows, stages):
    draws = np.random.default_rng(0)
    with (folder / "genome.fa").open("wb") as stream:
        for number in range(megabases // CHROMOSOME_MB):
            stream.write(
                b">chr%d\n" % number + random_lines(draws, CHROMOSOME_MB * 10**6 // 60, 60)
            )
    body = b"".join(random_lines(draws, rows // 2, 300, end) for end in (b",0\n", b",1\n"))
    (folder / "unsplit.csv").write_bytes(b"sequence,label\n" + body)
    dna = {
        "data": str(folder / "unsplit.csv"),
        "genome": str(folder / "genome.fa"),
        "models": {"m": {"tokenizer": {}, "pretraining": {}}},
    }
    plan, figures = plan_of({"results": str(folder / "results"), "device": "cpu", "dna": dna}), {}
    for stage in stages:
        run = prepare(plan, *runs_of(plan, stage))
        assert launch(run, threads=2).wait() == 0
        used = read_result(run)["attempts"][0]
        figures[stage] = {name: used[name] for name in ("seconds", "cpu_seconds", "peak_memory_mb")}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabases", type=int, nargs="+", default=[30, 300])
    parser.add_argument("--stages", nargs="+", default=STAGES, choices=STAGES)
    arguments, figures = parser.parse_args(), {}
    for size in arguments.megabases:
        with tempfile.TemporaryDirectory() as scratch:
            rows = size * 10_000 // 3
            figures[f"{size} Mb, {rows} rows"] = measure(
                Path(scratch), size, rows, arguments.stages
            )
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
