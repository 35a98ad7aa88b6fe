"""Time every rule of a config through Snakemake, as it is and on ten times the input.

The larger input has ten times the genome, task rows, users and products. Training steps that a
setting fixes stay as they are. Start-up is a job's time outside its stage, which is mostly
imports, and the time that the stage waits for a model to be served.
"""

import argparse
import gzip
import json
import os
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from time import perf_counter

from harness import PROJECT, run_workflow

import numpy as np

from snakelm.config import merge, read_config
from snakelm.dna.data.layout import find_tasks, task_files
from snakelm.runtime.digests import InputDigests
from snakelm.runtime.files import open_text, read_json, write_json, write_text
from snakelm.runtime.sources import Sources
from snakelm.runtime.store import read_versioned

TIMES = 10
MUTATED_SHARE = 0.1


def lines_of(path):
    with open_text(Path(path)) as stream:
        return stream.read().splitlines()


def larger_dna(dna, path_of, folder):
    """Each copy of the genome is a chromosome, mutated so that BPE finds no repeats."""
    draws, (_, *lines) = np.random.default_rng(0), lines_of(path_of(dna["genome"]))
    bases = np.frombuffer("".join(lines).encode(), np.uint8)
    with gzip.open(folder / "genome.fa.gz", "wb", compresslevel=1) as stream:
        for copy in range(1, TIMES + 1):
            mutated = draws.random(len(bases)) < MUTATED_SHARE
            own = np.where(
                mutated, draws.choice(np.frombuffer(b"ACGT", np.uint8), len(bases)), bases
            )
            stream.write(b">chr%d\n%s\n" % (copy, own.tobytes()))
    changes = {"genome": str(folder / "genome.fa.gz"), "data": str(folder / "tasks")}
    if "phylop" in dna:
        rows = [line.partition("\t")[2] for line in lines_of(path_of(dna["phylop"]))]
        scores = (f"chr{copy}\t{row}\n" for copy in range(1, TIMES + 1) for row in rows)
        write_text(folder / "phylop.bedGraph", "".join(scores))
        changes["phylop"] = str(folder / "phylop.bedGraph")
    for task, source in find_tasks(path_of(dna["data"])).items():
        for split, file in task_files(source).items():
            header, *rows = lines_of(file)
            write_text(folder / "tasks" / task / f"{split}.csv", "\n".join([header, *rows * TIMES]))
    return changes


def larger_shop(webshop, path_of, folder):
    products, attributes = (read_json(path_of(webshop[key])) for key in ("products", "attributes"))

    def renamed(asin, copy):
        return f"{copy}{asin[1:]}" if copy else asin

    copies = {
        "products": [
            product | {"asin": renamed(product["asin"], copy)}
            for copy in range(TIMES)
            for product in products
        ],
        "attributes": {
            renamed(asin, copy): own for copy in range(TIMES) for asin, own in attributes.items()
        },
    }
    for key, content in copies.items():
        write_json(folder / f"{key}.json", content)
    return {key: str(folder / f"{key}.json") for key in copies}


def larger(config, folder):
    """`config` has run, so what it generates is on disk."""
    sources, collab = Sources(config["results"], InputDigests(config["results"])), config["collab"]

    def path_of(source):
        return Path(sources.of("", source).path)

    folder.mkdir()
    changes = {
        "results": str(folder / "results"),
        "dna": larger_dna(config["dna"], path_of, folder),
        "collab": {
            "n_profiles": TIMES * collab["n_profiles"],
            "training": {"n_profiles": TIMES * collab["training"]["n_profiles"]},
        },
        "webshop": larger_shop(config["webshop"], path_of, folder),
    }
    return merge(config, changes)


def job_seconds(results):
    """Each job's result file, and its time by Snakemake's own record."""
    for file in filter(Path.is_file, (PROJECT / ".snakemake/metadata").rglob("*")):
        record = read_json(file)
        found = re.search(r'"result":"([^"]+)"', record["shellcmd"] or "")
        if found and found[1].startswith(f"{results}/"):
            yield Path(found[1]), record["endtime"] - record["starttime"]


def timed(config):
    started = perf_counter()
    run_workflow(config)
    whole, rules = perf_counter() - started, defaultdict(lambda: defaultdict(float))
    # A job has a record for each of its outputs.
    for file, seconds in dict(job_seconds(config["results"])).items():
        result = read_versioned(file)
        rule, attempt = rules[result["stage"]], result["attempts"][-1]
        serving = attempt["engine_start_seconds"]
        rule["jobs"] += 1
        rule["seconds"] += seconds
        rule["start_up_seconds"] += seconds - attempt["seconds"] + serving
        rule["peak_mb"] = max(rule["peak_mb"], attempt["peak_memory_mb"])
    rounded = {name: {k: round(v, 1) for k, v in own.items()} for name, own in rules.items()}
    return {"seconds": round(whole), "rules": dict(sorted(rounded.items()))}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config", type=Path, help="config/demo.yaml or tests/configs/real.yaml")
    parser.add_argument("--methods", help="fewer collab methods for the larger input, to save time")
    arguments = parser.parse_args()
    config = read_config(arguments.config)
    os.chdir(PROJECT)
    with tempfile.TemporaryDirectory() as name:
        config |= {"results": f"{name}/usual", "wandb": {"mode": "offline"}}
        figures = {"usual": timed(config)}
        print(json.dumps(figures), flush=True)
        config["collab"]["methods"] = arguments.methods or config["collab"]["methods"]
        figures["larger"] = timed(larger(config, Path(name, "larger")))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
