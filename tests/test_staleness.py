"""A test per row of the table in docs/reruns.md. A run is stale exactly if its folder is new."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from snakelm import cli
from snakelm.errors import SnakelmError
from snakelm.plan import fingerprints, paths
from snakelm.plan.paths import PROJECT
from support import compute, plan_of, prepare, run_all, runs_of, tiny

TABLES = {"write_report"}
COLLAB_AFTER_SESSIONS = {"run_sessions", "grade_sessions", "judge_sessions", "tabulate_collab"}


def folders(config):
    return {
        folder: run.spec["stage"]
        for folder, run in plan_of(config).runs.items()
        if "_pack/" not in folder
    }


def stale(before, after):
    return sorted(after[folder] for folder in after.keys() - before.keys())


@pytest.fixture
def code(tmp_path, monkeypatch):
    """Plan from a copy of the code. Yields a function that edits one of its modules."""
    shutil.copytree(
        PROJECT / "workflow", tmp_path / "moved", ignore=shutil.ignore_patterns("__pycache__")
    )

    def edit(module=None, change=None):
        for place in (paths, fingerprints):
            monkeypatch.setattr(place, "LIBRARY", tmp_path / "moved/lib")
        if module:
            file = tmp_path / "moved/lib/snakelm" / module
            file.write_text(change(file.read_text()))
        forget()

    def forget():
        fingerprints.code_fingerprint.cache_clear()
        fingerprints._read_module.cache_clear()

    yield edit
    forget()


def test_comments_docstrings_moves_and_execution_settings_change_nothing(tmp_path, code):
    before = folders(tiny(tmp_path))
    code(
        "train/loop.py",
        lambda text: text.replace("The one optimiser", "An optimiser") + "\n# A remark.\n",
    )
    execution = {"wandb": {"mode": "online"}, "max_requests": 3, "pack_tokens": 99, "account": "x"}
    assert folders(tiny(tmp_path, **execution)) == before


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"dna": {"seeds": [1, 2, 3]}}, ["finetune_encoder", "tabulate_dna"]),
        (
            {"dna": {"tasks": ["one_motif", "which_motif"]}},
            [
                "read_task",
                "encode_task",
                "score_baselines",
                *["finetune_encoder"] * 2,
                "tabulate_dna",
            ],
        ),
        (
            {"webshop": {"filters": ["topk25", "nofilter", "topp09"]}},
            ["train_shopper", "tabulate_webshop"],
        ),
        ({"collab": {"methods": ["vanilla", "reflection_grpo", "oracle"]}}, COLLAB_AFTER_SESSIONS),
        ({"dna": {"epochs": 2}}, [*["finetune_encoder"] * 2, "tabulate_dna"]),
        (
            {"collab": {"math_seconds": 5}},
            [*["grade_sessions", "judge_sessions"] * 2, "tabulate_collab"],
        ),
    ],
)
def test_an_added_run_or_a_setting_reruns_only_its_own(tmp_path, change, expected):
    assert stale(folders(tiny(tmp_path)), folders(tiny(tmp_path, **change))) == sorted(
        [*expected, *TABLES]
    )


def test_a_prompt_reruns_only_the_runs_that_use_it(tmp_path):
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/reminder.txt").write_text("Remember: $notes")
    changed = folders(tiny(tmp_path, collab={"prompts": str(tmp_path / "prompts")}))
    assert stale(folders(tiny(tmp_path)), changed) == sorted(COLLAB_AFTER_SESSIONS | TABLES)


def test_bytes_count_and_times_do_not(tmp_path, tiny_model):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    config = tiny(tmp_path, webshop={"model": str(model), "warm_start": None})
    weights = model / "model.safetensors"
    before, original = folders(config), weights.read_bytes()
    os.utime(weights, (1, 1))
    assert folders(config) == before
    weights.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
    os.utime(weights, (1, 1))
    assert stale(before, folders(config)) == ["tabulate_webshop", *["train_shopper"] * 2, *TABLES]
    weights.write_bytes(original)
    assert folders(config) == before


def test_a_hub_revision(tmp_path):
    before, after = (
        folders(tiny(tmp_path, collab={"judge": {"model": f"hf://a/b@{r}"}})) for r in "12"
    )
    assert (
        set(stale(before, after))
        == {"download_source", "reinforce_reflector"} | COLLAB_AFTER_SESSIONS | TABLES
    )


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("collab/math_grader.py", {"grade_sessions", "judge_sessions", "tabulate_collab"}),
        ("webshop/early_stops.py", {"train_shopper", "tabulate_webshop"}),
        ("dna/bert.py", {"finetune_encoder", "tabulate_dna"}),
    ],
)
def test_code_reruns_the_stages_that_import_it(tmp_path, code, module, expected):
    before = folders(tiny(tmp_path))
    code(module, lambda text: text + "\nCHANGED = 1\n")
    assert set(stale(before, folders(tiny(tmp_path)))) == expected | TABLES


def test_a_job_refuses_code_or_input_that_changed_while_it_waited(tmp_path, code):
    (problems := tmp_path / "own.jsonl").write_text('{"problem": "1+1", "answer": 2}')
    plan = plan_of(tiny(tmp_path, "collab", collab={"sources": {"pens": str(problems)}}))
    run = runs_of(plan, "draw_sample")[0]
    prepare(plan, run)
    problems.write_text('{"problem": "1+1", "answer": 3}')
    with pytest.raises(SnakelmError, match="jsonl: changed after this run was planned"):
        compute(plan, run)
    code("collab/sample.py", lambda text: text + "\nCHANGED = 1\n")
    with pytest.raises(SnakelmError, match="The code changed"):
        compute(plan, run)


def test_a_harmless_change_keeps_results_and_is_recorded(tmp_path, code):
    config = tiny(tmp_path, "webshop")
    run, before = runs_of(run_all(config), "train_shopper")[0], folders(config)
    code("webshop/early_stops.py", lambda text: text + "\nCHANGED = 1\n")
    cli.keep(plan_of(config), [], "an unused constant")
    assert folders(config) == before
    assert (
        json.loads(Path(run.folder, "result.json").read_text())["kept_after"][0]["reason"]
        == "an unused constant"
    )


def test_status_lists_runs_and_prune_asks_first(tmp_path):
    run_all(tiny(tmp_path, "webshop"))
    (file := tmp_path / "config.json").write_text(
        json.dumps(tiny(tmp_path, "webshop", webshop={"filters": "topk25,topp09"}))
    )

    def snakelm(command, answer=""):
        arguments = [sys.executable, "-m", "snakelm.cli", command, "--configfile", file]
        environment = os.environ | {"PYTHONPATH": str(paths.LIBRARY)}
        return subprocess.run(
            arguments, input=answer, text=True, capture_output=True, check=True, env=environment
        ).stdout

    states = {
        line.split()[3].split("-")[0]: line.split()[0]
        for line in snakelm("status").splitlines()
        if " MB " in line
    }
    assert (states["train_shopper/topk25"], states["train_shopper/topp09"]) == (
        "finished",
        "waiting",
    )
    assert (
        "val-env/WebShop/success" in snakelm("prune")
        and len(list(tmp_path.glob("store/train_shopper/*"))) == 2
    )
    snakelm("prune", "y\n")
    assert [folder.name[:6] for folder in tmp_path.glob("store/train_shopper/*")] == ["topk25"]


def test_planning_imports_no_torch(tmp_path):
    script = f"import sys, support; support.plan_of(support.tiny({str(tmp_path)!r}))\n"
    script += "assert 'torch' not in sys.modules"
    environment = os.environ | {"PYTHONPATH": f"{paths.LIBRARY}:{PROJECT / 'tests'}"}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0
