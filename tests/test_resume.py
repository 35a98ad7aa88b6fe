"""However a stage is stopped, it ends with the result of an unbroken run, bit for bit."""

import errno
import multiprocessing
import os
import shutil
import signal

import pytest

from snakelm.errors import SnakelmError
from snakelm.runtime import checkpoints, metrics
from snakelm.runtime.job import Job, execute, sole_writer
from snakelm.runtime.store import read_result
from support import compute, lines_of, plan_of, prepare, runs_of, stage_of, tiny

CHANGES = {
    "checkpoint_minutes": 0,
    "dna": {
        "seeds": [1],
        "epochs": 2,
        "batch_size": 400,
        "models": {"evolen": {"pretraining": {"steps": 5}}},
    },
    "collab": {
        "training": {
            "sft": {"epochs": 5, "learning_rate": 1e-3},
            "grpo": {"steps": 5, "entropy_bonus": 1, "learning_rate": 1e-3},
        }
    },
    "webshop": {
        "filters": ["nofilter"],
        "steps": 5,
        "max_turns": 5,
        "validate_every": 2,
        "entropy_bonus": 1,
        "learning_rate": 1e-3,
        "warm_start": {"epochs": 5, "learning_rate": 1e-3},
    },
}
STAGES = [
    "pretrain_encoder",
    "finetune_encoder",
    "fit_reflector",
    "reinforce_reflector",
    "warm_start_shopper",
    "train_shopper",
]
pytestmark = pytest.mark.xdist_group("resume")


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    return plan_of(tiny(tmp_path_factory.mktemp("resume"), **CHANGES))


def attempt(run, folder, mishap):
    """One attempt in a fork, with `mishap` at the save of step 3. Returns its exit code."""

    def main():
        seal = checkpoints.Checkpoints.seal

        def sealing(self, step, progress):
            if step == 3:
                if mishap == "full disk":
                    raise OSError(errno.ENOSPC, "No space left on device")
                if mishap == "kill during a save":
                    os.kill(os.getpid(), signal.SIGKILL)
            seal(self, step, progress)
            if step == 3:
                if mishap == "damage":
                    next(self.folder(step).glob("*.distcp")).write_bytes(b"damaged")
                os.kill(
                    os.getpid(),
                    {"time limit": signal.SIGURG, "preemption or scancel": signal.SIGTERM}.get(
                        mishap, signal.SIGKILL
                    ),
                )

        checkpoints.Checkpoints.seal = sealing
        execute(Job(folder), stage_of(run))

    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    process.join(120)
    return process.exitcode


def outcome(folder):
    rows = [
        {k: v for k, v in row.items() if not k.startswith(("timing_s/", "perf/"))}
        for row in lines_of(folder / "metrics.jsonl")
    ]
    return rows, (folder / "model/model.safetensors").read_bytes()


@pytest.mark.parametrize("stage", STAGES)
def test_a_stopped_stage_ends_as_an_unbroken_one(plan, stage, capsys):
    (run,) = runs_of(plan, stage)
    compute(plan, run)
    expected = outcome(run.folder)
    resumes = {
        "time limit": 4,
        "preemption or scancel": 4,
        "kill": 3,
        "kill during a save": 2,
        "damage": 2,
        "full disk": 2,
    }
    for mishap, step in resumes.items():
        shutil.rmtree(run.folder)
        folder = prepare(plan, run)
        assert attempt(run, folder, mishap) not in (0, None), mishap
        capsys.readouterr()
        compute(plan, run)
        said = capsys.readouterr().out
        # A stage that is sampling when the signal comes gives that step up.
        assert f"resuming after step {step}" in said or (
            step == 4 and "resuming after step 3" in said
        ), mishap
        assert outcome(folder) == expected, mishap
        first, _ = read_result(folder)["attempts"]
        assert first.get("killed", False) == (mishap.startswith("kill") or mishap == "damage")


def test_two_jobs_never_write_one_run(tmp_path):
    with sole_writer(tmp_path, "cuda"), pytest.raises(SnakelmError, match="Another job is writing"):
        sole_writer(tmp_path, "cuda").__enter__()


def test_wandb_gets_each_step_once_under_one_id_and_cannot_fail_a_run(tmp_path, monkeypatch):
    import wandb

    sent = []

    class Run:
        def __init__(self, **options):
            self.id = options["id"]

        def log(self, values, step):
            sent.append((self.id, step))
            if step == 4:
                raise ConnectionError

    monkeypatch.setattr(wandb, "init", Run)
    spec = {"project": "p", "title": "t", "settings": {}}
    for steps in ([1, 2, 3], [3, 4, 5]):
        log = metrics.Metrics(tmp_path, spec, metrics.Wandb())
        log.rewind(steps[0] - 1)
        for step in steps:
            log.log(step, {"loss": 1})
    assert sent == [(sent[0][0], step) for step in (1, 2, 3, 4)]
    assert [row["step"] for row in lines_of(tmp_path / "metrics.jsonl")] == [1, 2, 3, 4, 5]
