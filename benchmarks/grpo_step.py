"""Time a GRPO update against TRL's GRPOTrainer and RAGEN's procedure, and a whole step on vLLM.

All sides train on the same unfiltered episodes of the 1,000-product shop, after warming up on
others. RAGEN's procedure, which is far slower than TRL, runs only on the CPU.
"""

import argparse
import asyncio
import gc
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import harness

import torch

from grpo_peers import time_ragen, time_trl, timed
from grpo_workload import SETTINGS, SHAPES, play, write_model
from snakelm.errors import SnakelmError
from snakelm.llm.models import load_tokenizer
from snakelm.llm.torch_device import torch_device
from snakelm.llm.vllm_command import vllm_command
from snakelm.rl.filters import advantages
from snakelm.rl.grpo import GrpoLearner
from snakelm.rl.sampler import POLICY, Sampler
from snakelm.runtime.execution import Execution
from snakelm.runtime.fast_paths import take_outcomes
from snakelm.runtime.job import Job
from snakelm.train.ranks import Ranks
from snakelm.train.speed import update_speed
from support import plan_of, prepare, runs_of

# Groups in the timed update, and in the whole step. On a GPU, those of the default config.
GROUPS = {"cpu": (2, 2), "cuda": (4, 16)}


@torch.no_grad()
def as_batch(policy, groups):
    """Episodes, as if `policy` had sampled them, and their advantages."""
    episodes = [episode for group in groups for episode in group]
    for episode in episodes:
        ((pack, _),) = policy.packs([episode])
        episode.segments[0].logprobs = policy(pack)[0].tolist()
    return episodes, [a for group in groups for a in advantages([e.reward for e in group])]


def time_ours(learner, warm_up, batch):
    figures = {
        "first_update_seconds": timed(lambda: learner.update(*warm_up, check=True))["seconds"]
    }

    def update():
        started, norm = perf_counter(), learner.update(*batch, check=True)["grad_norm"]
        figures.update(update_speed(learner.policy, [batch[0]], started))
        return norm

    return timed(update) | figures


def training_job(scratch, folder, device):
    shop = {key: str(path) for key, path in harness.SMALL_SHOP.items()}
    shop |= {"model": str(folder), "filters": "nofilter"}
    plan = plan_of({"results": str(scratch), "device": device, "engine": "vllm", "webshop": shop})
    (run,) = runs_of(plan, "train_shopper")
    return Job(prepare(plan, run))


def time_step(job, learner, episodes_of, groups):
    """As `train_shopper` takes a step, with no filter."""
    with Sampler(job, learner.policy, job.spec["settings"]["context"]) as sampler:

        def rollouts(count, skip, in_step=False):
            return sampler.play(
                lambda engines: episodes_of(count, skip, engines[POLICY], in_step),
                learner.trainer.progress["updates"],
            )

        started = perf_counter()
        learner.learn(rollouts(1, 100), seed=0)
        figures, started = {"start_seconds": perf_counter() - started}, perf_counter()
        played = rollouts(groups, 0)
        metrics = sampler.seconds | learner.learn(played, seed=0)
        figures["seconds"] = perf_counter() - started
        figures["tokens"] = sum(len(e.segments[0].tokens) for group in played for e in group)
        wanted = ("timing_s/", "perf/", "actor/logprob_gap", "train/")
        figures |= {name: value for name, value in metrics.items() if name.startswith(wanted)}
        if job.device == "cpu":
            rollouts(groups, 0, in_step=True)
            figures["ragen_rollout_seconds"] = sampler.seconds["timing_s/gen"]
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SHAPES, default="cpu")
    parser.add_argument("--groups", type=int, help="in the update and in the step")
    parser.add_argument("--shape", type=int, nargs=6, help="as in SHAPES")
    parser.add_argument("--trl-only", action="store_true", help="skip RAGEN and the whole step")
    arguments, sides, figures = parser.parse_args(), {}, {}
    device = arguments.device
    in_update, in_step = [arguments.groups] * 2 if arguments.groups else GROUPS[device]
    ranks = Ranks(torch_device(device))

    def note(where, name, measured):
        where[name] = measured
        print(name, measured, file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch:
        folder, shop = Path(scratch, "model"), harness.small_shop(Path(scratch))
        write_model(folder, shop, device, arguments.shape)
        episodes_of = partial(play, load_tokenizer(folder), shop)
        learner = GrpoLearner.load(folder, SETTINGS, ranks, Execution())
        warm_up = as_batch(learner.policy, asyncio.run(episodes_of(1, 50)))
        batch = as_batch(learner.policy, asyncio.run(episodes_of(in_update)))
        note(sides, "ours", time_ours(learner, warm_up, batch))
        fast_paths = take_outcomes()
        try:
            if arguments.trl_only:
                raise SnakelmError("--trl-only is set")
            vllm_command(Execution().vllm)
        except SnakelmError as error:
            print(f"The whole step is not timed: {error}", file=sys.stderr)
        else:
            job = training_job(scratch, folder, device)
            note(figures, "step", time_step(job, learner, episodes_of, in_step))
        note(figures, "fast_paths", fast_paths | take_outcomes())
        del learner
        # Last, because Liger's kernels replace transformers' own in the whole process.
        peers = {"trl_no_checkpointing": (torch.float32, False)}
        if device == "cuda":
            peers["trl_bfloat16_weights"] = torch.bfloat16, False
        else:
            peers["trl"] = torch.float32, True
        if device == "cpu" and not arguments.trl_only:
            note(sides, "ragen", time_ragen(folder, ranks, *batch))
        for name, settings in peers.items():
            gc.collect()
            torch.cuda.empty_cache()
            note(sides, name, time_trl(folder, ranks.device, *settings, warm_up, batch))

    ours = sides.pop("ours")
    for name, side in sides.items():
        assert abs(side["grad_norm"] / ours["grad_norm"] - 1) < 0.05, f"{name} did other work"
    ratios = {f"update_vs_{name}": own["seconds"] / ours["seconds"] for name, own in sides.items()}
    # On a GPU, TRL's plain name stands for the fastest of its settings.
    ratios.setdefault("update_vs_trl", min(ratios.values()))
    if "ragen" in sides and (step := figures.get("step")):
        # RAGEN hands over weights in memory, which is counted as free.
        theirs = sides["ragen"]["seconds"] + step["ragen_rollout_seconds"]
        ratios["step_vs_ragen"] = theirs / step["seconds"]
    size = {
        "episodes": len(batch[0]),
        "tokens": sum(len(episode.segments[0].tokens) for episode in batch[0]),
        "trained_tokens": sum(episode.trained_tokens for episode in batch[0]),
    }
    print(json.dumps({"ratios": ratios} | size | {"ours": ours} | sides | figures))


if __name__ == "__main__":
    main()
