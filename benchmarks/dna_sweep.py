"""Time a whole sweep through Snakemake against one transformers.Trainer process per seed.

Both sides get the same model with random weights, batch, epochs and evaluations, and all cores.
Ours also checks the data, saves predictions and models, and writes its tables; the k-mer and
length baselines and the mutagenesis, which the original has not, are off.

On a GPU the model is BERT-base, and only the steps and the dev scores of short tasks are timed.
Trainer then computes in bfloat16 and saves nothing; ours also captures its graphs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, variance
from time import perf_counter

import harness

import transformers

from dna_trainer import fine_tune
from snakelm.config import merge
from snakelm.dna.data.genome import read_fasta
from snakelm.dna.data.layout import find_tasks
from snakelm.dna.settings import Merges, Reading
from snakelm.dna.tokens.merges import chunks, train_bpe
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.runtime.store import read_result
from support import compute, lines_of, plan_of, runs_of

DATA = harness.SHARED / "data/dna"
TASKS = ["GUE/prom/prom_core_tata", "GUE/mouse/0", "GBM/human_ensembl_regulatory_small"]
# Layers, width, epochs, seeds, learning rate.
SWEEPS = {"sweep": (2, 128, 3, [1, 2, 3], 1e-3), "twelve_layers": (12, 64, 1, [1, 2], 3e-4)}
GPU_SWEEP = (12, 768, 8, [1], 3e-5)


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


def config_of(results, device, model, tasks, epochs, seeds, rate):
    dna = {"data": str(DATA), "tasks": tasks, "models": {"m": str(model)}, "baselines": False}
    dna |= {"mutagenesis": 0, "epochs": epochs, "seeds": seeds, "learning_rates": [rate]}
    return {"results": str(results), "device": device, "wandb": {"mode": "disabled"}, "dna": dna}


def require_same_scores(task, own, theirs):
    spread = variance(own) + variance(theirs) if len(own) > 1 else 0
    noise = (max(spread, 0.03**2) / len(own)) ** 0.5
    assert abs(fmean(own) - fmean(theirs)) <= 4 * noise, (task, own, theirs)


def ours(results, *sweep):
    started = perf_counter()
    harness.run_workflow(config_of(results, "cpu", *sweep), "dna")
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


def compare(scratch, layers, width, epochs, seeds, rate, by_task):
    write_model(model := scratch / "model", layers, width)
    seconds, scores = ours(scratch / "all", model, TASKS, epochs, seeds, rate)
    tasks = {}
    for number, task in enumerate(TASKS):
        theirs, their_scores = original(model, task, seeds, epochs, rate, "cpu")
        require_same_scores(task, scores[task], their_scores)
        tasks[task] = {"trainer_seconds": theirs, "mcc": scores[task], "trainer_mcc": their_scores}
        if by_task:
            alone = ours(scratch / str(number), model, [task], epochs, seeds, rate)[0]
            tasks[task]["ratio"] = theirs / alone
    return {
        "seconds": seconds,
        "trainer_seconds": sum(own["trainer_seconds"] for own in tasks.values()),
        "tasks": tasks,
    }


def whole_sweeps():
    figures = {}
    for name, sweep in SWEEPS.items():
        with tempfile.TemporaryDirectory() as scratch:
            figures[name] = compare(Path(scratch), *sweep, by_task=name == "sweep")
        print(name, figures[name], file=sys.stderr)
    ratios = {
        f"{name}_vs_trainer": own["trainer_seconds"] / own["seconds"]
        for name, own in figures.items()
    }
    ratios |= {task: own["ratio"] for task, own in figures["sweep"]["tasks"].items()}
    return {"ratios": ratios} | figures


def steps_of_one_run(scratch, device, task, epochs, seed, rate):
    config = config_of(scratch / "results", device, scratch / "model", [task], epochs, [seed], rate)
    plan = plan_of(merge(config, {"dna": {"tested_epoch": "last"}}))
    (run,) = runs_of(plan, "finetune_encoder")
    score, last = compute(plan, run)["test_mcc"], lines_of(Path(run.folder, "metrics.jsonl"))[-1]
    own = {"test_mcc": score, "steps": last["step"], "seconds": last["timing_s/attempt"]}
    own["fast_paths"] = read_result(run.folder)["attempts"][0]["fast_paths"]
    theirs = fine_tune(
        scratch / "model", find_tasks(DATA)[task], seed, epochs, rate, device, best_epoch=False
    )
    assert own["steps"] == theirs["steps"]
    print(task, own, theirs, file=sys.stderr)
    return {"ours": own, "trainer": theirs}


def steps_only(device, layers, width, epochs, seeds, rate):
    with tempfile.TemporaryDirectory() as name:
        write_model(Path(name, "model"), layers, width)
        # The first run of a process loads kernels.
        steps_of_one_run(Path(name), device, TASKS[0], 1, 0, rate)
        runs = {
            task: [steps_of_one_run(Path(name), device, task, epochs, s, rate) for s in seeds]
            for task in TASKS[:2]
        }

    def each(what, pairs):
        return ([pair[side][what] for pair in pairs] for side in ("ours", "trainer"))

    ratios = {}
    for task, pairs in runs.items():
        require_same_scores(task, *each("test_mcc", pairs))
        own, theirs = map(sum, each("seconds", pairs))
        ratios[task] = theirs / own
    return {"ratios": {"steps_vs_trainer": min(ratios.values())} | ratios} | runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    on_gpu = parser.parse_args().device == "cuda"
    print(json.dumps(steps_only("cuda", *GPU_SWEEP) if on_gpu else whole_sweeps()))


if __name__ == "__main__":
    main()
