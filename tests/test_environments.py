"""A user's own environment, and variants."""

import asyncio
from types import SimpleNamespace

import pytest
import torch

from naive_grpo import plain_model
from snakelm.config import parse_settings
from snakelm.errors import SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Sampling
from snakelm.llm.models import load_tokenizer
from snakelm.rl.settings import OwnEnvironment
from snakelm.rl.task import comparable, episode_means
from snakelm.rl.user_environment import user_task
from snakelm.runtime.execution import Execution
from snakelm.train.episodes import given_reply
from support import (
    job_counts,
    lines_of,
    rows_of,
    run_all,
    runs_of,
    snakemake,
    tiny,
)

ENVIRONMENT = """
import asyncio, time
from lengths import TURNS

class Parity:
    def reset(self, *, seed=None, options=None):
        self.seed, self.turn = seed, 0
        return f"{{options['split']}} {{seed}}", {{"system": "Count.", "state": {{0}}}}

    {kind} step(self, action):
        self.turn += 1
        if self.seed % 10 == 3:
            {fault}
        return "Again.", len(action) % 2, self.turn == TURNS, False, {{"state": {{self.turn}}}}
"""


def write_environment(folder, fault="pass", kind="def"):
    (folder / "lengths.py").write_text("TURNS = 2\n")
    (file := folder / "my env.py").write_text(ENVIRONMENT.format(fault=fault, kind=kind))
    return file


def config_of(folder, **changes):
    rl = {"environment": f"{write_environment(folder)}:Parity", "model": "demo://tiny-lm"}
    rl |= {"steps": 2, "groups": 2, "group_size": 2, "max_reply_tokens": 4, "context": 200}
    rl |= {"validation_episodes": 3, "test_episodes": 4}
    config = {
        "results": str(folder / "the results"),
        "device": "cpu",
        "wandb": {"mode": "disabled"},
    }
    return config | {"rl": rl | changes}


def play(tiny_model, file, rate, split="train"):
    chat = ChatFormat(load_tokenizer(tiny_model))
    job = SimpleNamespace(inputs={"environment": file}, execution=Execution(max_failure_rate=rate))
    task = user_task(job, OwnEnvironment(environment="x.py:Parity", call_seconds=0.2), chat)

    async def generate(_context, _sampling):
        return given_reply([*chat.encode("red"), chat.end_of_turn])

    engine = SimpleNamespace(generate=generate)
    return asyncio.run(task.play(engine, split, range(10), 2, Sampling(4, 1.0, 0)))


@pytest.mark.parametrize(
    ("kind", "fault", "cause"),
    [
        ("def", "int(action)", r", line 13: with seed 2000003, step raised ValueError: invalid"),
        ("def", "raise SystemExit(0)", "line 13: .* raised SystemExit"),
        ("def", "time.sleep(60)", "line 13: .* took longer than call_seconds = 0.2"),
        ("async def", "await asyncio.sleep(60)", "took longer than call_seconds = 0.2"),
        (
            "def",
            "return '', float('nan'), True, False, {}",
            "bad reward: .* finite number, not nan",
        ),
        ("def", "return '', None, True, False, {}", "bad reward"),
        ("def", "return '', 1, True, {}", r"must return \(observation, reward, terminated, trunc"),
        ("def", "return [1], 1, True, False, {}", "bad observation"),
        ("def", "return '', 1, True, False, {'state': self}", "bad info.state"),
    ],
)
def test_a_failing_episode_is_counted_and_too_many_stop_the_run(
    tiny_model, tmp_path, kind, fault, cause
):
    file = write_environment(tmp_path, fault, kind)
    with pytest.raises(SnakelmError, match=f"past max_failure_rate.*my env.py.*{cause}"):
        play(tiny_model, file, rate=0.05)
    groups = play(tiny_model, file, rate=0.5)
    means = episode_means(groups, "")
    assert (means["/failed"], means["/success"], means["/episodic_return"]) == (0.1, 0.9, 2)
    assert [len(group) for group in comparable(groups)] == [2] * 9


def test_a_group_shares_its_seed_and_no_two_splits_share_one(tiny_model, tmp_path):
    file, seen = write_environment(tmp_path), set()
    for split in ("train", "validation", "test"):
        for group in play(tiny_model, file, 0, split):
            (opening,) = {episode.record["turns"][0]["prompt"] for episode in group}
            assert opening.startswith(split)
            seen.add(opening.split()[1])
    assert len(seen) == 30


def test_four_variants_through_snakemake_and_what_makes_them_stale(tmp_path):
    moving = {"learning_rate": 1e-2, "entropy_bonus": 1}
    variants = {
        "plain": None,
        "adapter": {"lora": {"rank": 2}, "test_episodes": 0} | moving,
        "untrained": {"steps": 0},
    }
    variants["by step"] = {"credit": "gigpo", "refill_groups": 2, "test_episodes": 0}
    config, results = config_of(tmp_path, variants=variants), tmp_path / "the results"
    status, output = snakemake(config=config)
    assert status == 0, output
    runs = {row["variant"]: row for row in rows_of(results / "rl/runs.csv")}
    assert {name: (row["steps_done"], bool(row["test_success"])) for name, row in runs.items()} == {
        "plain": ("2", True),
        "adapter": ("2", False),
        "untrained": ("0", True),
        "by step": ("2", False),
    }
    assert len({row["val_success_start"] for row in runs.values()}) == 1
    pairs = rows_of(results / "rl/comparisons.csv")
    assert (pairs[0]["variant"], pairs[0]["against_variant"]) == ("untrained", "plain")
    assert runs["by step"]["folder"] == "rl/runs/by_step/nofilter/seed0"
    assert "Environment" in (results / "report.html").read_text()
    start, adapted = (
        plain_model(results / runs[n]["folder"] / "model") for n in ("untrained", "adapter")
    )
    assert torch.equal(start.model.norm.weight, adapted.model.norm.weight)

    def due():
        return job_counts(snakemake("-n", config=config)[1]).get("train_agent", 0)

    variants["new"] = {"credit": "graph"}
    assert due() == 1
    (tmp_path / "lengths.py").write_text("TURNS = 3\n")
    assert due() == 5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Parity:", "class Parity", "my env.py, line 5: not valid Python"),
        ("class Parity:", "class Other:", "has no class Parity; it has: Other"),
        ("asyncio, time", "absent", "line 2: importing it raised ModuleNotFoundError"),
        ("{seed}", "{time.time_ns()}", "so use the seed"),
        ("len(action)", "int(action)", "line 14: with seed 2000000, step raised ValueError"),
    ],
)
def test_a_broken_environment_is_refused_before_training(tiny_model, tmp_path, old, new, cause):
    config, file = config_of(tmp_path, model=str(tiny_model)), tmp_path / "my env.py"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(SnakelmError, match=cause):
        run_all(config)
    assert not (tmp_path / "the results/store/train_agent").exists()


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ({"learning_rat": 1}, r"variants.a: unknown key learning_rat \(did you mean learning_rate"),
        ({"lora": {"rank": 0}}, "variants.a.lora.rank: Input should be greater than 0"),
        ({"seeds": [1]}, "variants.a: `seeds` is the same for all"),
    ],
)
def test_a_bad_variant_is_named(variant, cause):
    with pytest.raises(SnakelmError, match=cause):
        parse_settings({"webshop": {"variants": {"a": variant}}})


def test_shop_variants_share_what_they_have_in_common_and_keep_the_plain_run(tmp_path):
    shop = {"filters": "nofilter", "steps": 1, "max_turns": 5}
    plain = run_all(tiny(tmp_path, "webshop", webshop=shop))
    shop["variants"] = {
        "graph": {"credit": "graph", "refill_groups": 1},
        "same": {},
        "cold": {"warm_start": None, "price_seed": 1, "filters": "topk25"},
    }
    plan = run_all(tiny(tmp_path, "webshop", webshop=shop))
    assert [len(runs_of(plan, stage)) for stage in ("build_shop", "warm_start_shopper")] == [2, 1]
    trained = {run.folder for run in runs_of(plan, "train_shopper")}
    assert len(trained) == 3 and runs_of(plain, "train_shopper")[0].folder in trained
    assert len(rows_of(tmp_path / "webshop/comparisons.csv")) == 3
    steps = lines_of(tmp_path / "webshop/runs/graph/nofilter/seed0/metrics.jsonl")
    assert steps[1]["train/episodes"] == 6
