"""Time a whole sweep through Snakemake against one transformers.Trainer process per seed.

Both sides get the same model with random weights, batch, epochs and evaluations, and all cores.
Ours also checks the data, saves predictions and models, and writes its tables; the k-mer and
length baselines, which the original has not, are off.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, variance
from time import perf_counter

import harness

import transformers

from snakelm.dna.genome import read_fasta
from snakelm.dna.layout import find_tasks
from snakelm.dna.merges import chunks, train_bpe
from snakelm.dna.tokenizer import DnaTokenizer
from snakelm.plan.settings.dna import Merges, Reading
from snakelm.runtime.store import read_result
from support import launch, plan_of, prepare

DATA = harness.SHARED / "data/dna"
TASKS = ["GUE/prom/prom_core_tata", "GUE/mouse/0", "GBM/human_ensembl_regulatory_small"]
# Layers, width, epochs, seeds, learning rate. On a GPU, BERT-base.
SWEEPS = {
    "cpu": {"sweep": (2, 128, 3, [1, 2, 3], 1e-3), "twelve_layers": (12, 64, 1, [1, 2], 3e-4)},
    "cuda": {"sweep": (12, 768, 2, [1, 2, 3], 3e-5)},
}


def write_model(folder, layers, width):
    shape = {
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
    }
    transformers.set_seed(0)
    config = transformers.BertConfig(vocab_size=4096, num_hidden_layers=layers, **shape)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    texts = chunks(read_fasta(DATA / "genome/hg38_chr2_1-2333275.fa.gz"), None)
    train_bpe(texts, Merges(max_vocab_size=4096, min_frequency=2)).save(
        str(folder / "tokenizer.json")
    )
    DnaTokenizer(folder, Reading()).save(folder)


def ours(results, device, dna):
    config = {"results": str(results), "device": device, "wandb": {"mode": "disabled"}, "dna": dna}
    started = perf_counter()
    if importlib.util.find_spec("snakemake"):
        harness.run_workflow(config, "dna")
    else:
        plan = plan_of(config)
        for pack, members in plan.members.items():
            for member in members:
                prepare(plan, member)
            plan.write_spec(pack)
            assert launch(Path(pack.folder), threads=3).wait() == 0
    seconds, runs = perf_counter() - started, {}
    for result in map(read_result, results.glob("store/finetune_encoder/*")):
        runs.setdefault(result["settings"]["task"], []).append(result["summary"]["test_mcc"])
    return seconds, runs


def original(model, task, seeds, *more):
    started, script = perf_counter(), Path(__file__).with_name("dna_trainer.py")
    commands = [
        [sys.executable, script, model, find_tasks(DATA)[task], *map(str, (seed, *more))]
        for seed in seeds
    ]
    outputs = [
        subprocess.run(command, check=True, text=True, capture_output=True).stdout
        for command in commands
    ]
    return perf_counter() - started, [
        json.loads(output.splitlines()[-1])["test_mcc"] for output in outputs
    ]


def compare(scratch, device, layers, width, epochs, seeds, rate, by_task):
    write_model(scratch / "model", layers, width)
    dna = {
        "data": str(DATA),
        "tasks": TASKS,
        "models": {"m": str(scratch / "model")},
        "baselines": False,
    }
    dna |= {"epochs": epochs, "seeds": seeds, "learning_rates": [rate]}
    seconds, scores = ours(scratch / "all", device, dna)
    tasks = {}
    for number, task in enumerate(TASKS):
        theirs, their_scores = original(scratch / "model", task, seeds, epochs, rate, device)
        noise = (max(variance(scores[task]) + variance(their_scores), 0.03**2) / len(seeds)) ** 0.5
        assert abs(fmean(scores[task]) - fmean(their_scores)) <= 4 * noise, (
            task,
            scores[task],
            their_scores,
        )
        tasks[task] = {"trainer_seconds": theirs, "mcc": scores[task], "trainer_mcc": their_scores}
        if by_task:
            tasks[task]["ratio"] = (
                theirs / ours(scratch / str(number), device, dna | {"tasks": [task]})[0]
            )
    return {
        "seconds": seconds,
        "trainer_seconds": sum(own["trainer_seconds"] for own in tasks.values()),
        "tasks": tasks,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SWEEPS, default="cpu")
    device, figures = parser.parse_args().device, {}
    for name, sweep in SWEEPS[device].items():
        with tempfile.TemporaryDirectory() as scratch:
            figures[name] = compare(Path(scratch), device, *sweep, by_task=name == "sweep")
        print(name, figures[name], file=sys.stderr)
    ratios = {
        f"{name}_vs_trainer": own["trainer_seconds"] / own["seconds"]
        for name, own in figures.items()
    }
    ratios |= {task: own["ratio"] for task, own in figures["sweep"]["tasks"].items()}
    print(json.dumps({"ratios": ratios} | figures))


if __name__ == "__main__":
    main()
