"""Time Snakemake itself: a dry run of a large sweep, and finding the demo up to date."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from harness import PROJECT

TASKS, MODELS, RATES = 100, 2, 5


def seconds(*arguments):
    started, command = perf_counter(), [sys.executable, "-m", "snakemake", *map(str, arguments)]
    subprocess.run(command, cwd=PROJECT, check=True, capture_output=True)
    return round(perf_counter() - started, 1)


def sweep(folder, runs):
    dna = {
        "data": "hf://datasets/a/b",
        "tasks": [f"task{number}" for number in range(TASKS)],
        "models": {f"model{number}": f"hf://a/m{number}" for number in range(MODELS)},
        "learning_rates": [f"{number + 1}e-5" for number in range(RATES)],
        "seeds": list(range(runs // (TASKS * MODELS * RATES))),
    }
    (file := folder / f"{runs}.json").write_text(json.dumps({"results": str(folder), "dna": dna}))
    return "--dry-run", "--configfile", file


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--config", default="config/demo.yaml", help="is run first, if need be")
    arguments, figures = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for runs in arguments.runs:
            dry_run = sweep(Path(scratch), runs)
            figures[f"dry_run_{runs}"] = seconds(*dry_run)
            figures[f"dry_run_{runs}_on_delta"] = seconds(*dry_run, "--profile", "profiles/delta")
    seconds("--configfile", arguments.config)
    print(json.dumps(figures | {"up_to_date": seconds("--configfile", arguments.config)}))


if __name__ == "__main__":
    main()
