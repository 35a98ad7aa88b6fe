"""A test per row of the table in docs/reruns.md: which recipes a change alters."""

import os
import shutil

import pytest

from snakelm.errors import SnakelmError
from snakelm.runtime import code_digest, paths
from snakelm.runtime.digests import canonical
from snakelm.runtime.paths import PROJECT
from support import compute, plan_of, run_all, runs_of, tiny

pytestmark = pytest.mark.xdist_group("staleness")
STAGES = sorted(file.stem for file in PROJECT.glob("workflow/scripts/*/*.py"))
SERVED = {"engine": "vllm", "collab": {"judge": {"url": "http://one", "model": "m"}}}


def recipes(config):
    return {canonical(run.order["recipe"]): run.order["stage"] for run in plan_of(config)}


def altered(before, after):
    return sorted(after[recipe] for recipe in after.keys() - before.keys())


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return recipes(tiny(tmp_path_factory.mktemp("usual")))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"wandb": {"mode": "online"}, "max_requests": 3, "webshop": {"save_every": 1}}, ""),
        ({"dna": {"seeds": [1, 2, 3]}}, "finetune_encoder select_model tabulate_dna"),
        ({"dna": {"epochs": 2}}, "finetune_encoder finetune_encoder"),
        ({"pack_tokens": 99}, "pretrain_encoder"),
        (
            {"webshop": {"filters": ["topk25", "nofilter", "topp09"]}},
            "tabulate_webshop test_shopper train_shopper",
        ),
        ({"webshop": {"test_episodes": 4}}, "test_shopper test_shopper"),
        (
            {"collab": {"methods": ["vanilla", "reflection_grpo", "oracle"]}},
            "grade_sessions judge_sessions run_sessions tabulate_collab",
        ),
        ({"collab": {"math_seconds": 5}}, "grade_sessions " * 2 + "judge_sessions " * 2),
        (
            {"collab": {"judge": {"model": "hf://a/b@1"}}},
            "download_source judge_sessions judge_sessions reinforce_reflector",
        ),
    ],
)
def test_a_setting_alters_only_the_recipes_that_it_bears_on(tmp_path, usual, change, expected):
    assert altered(usual, recipes(tiny(tmp_path, **change))) == expected.split()


def test_where_a_model_is_served_does_not_count_and_its_precision_does(tmp_path):
    before = recipes(config := tiny(tmp_path, **SERVED))
    config["collab"]["judge"] |= {"url": "http://two", "api_key_env": "KEY"}
    config["collab"]["user"] = {"tensor_parallel": 2}
    assert recipes(config | {"vllm": {"arguments": ["--max-num-seqs", "8"]}}) == before
    quantised = recipes(config | {"vllm": {"arguments": ["--quantization", "fp8"]}})
    sampling = {"run_sessions", "reinforce_reflector", "train_shopper", "test_shopper"}
    assert set(altered(before, quantised)) == sampling


def test_a_prompt_alters_only_the_runs_that_use_it(tmp_path, usual):
    (tmp_path / "reminder.txt").write_text("Remember: $notes")
    changed = recipes(tiny(tmp_path / "r", collab={"prompts": str(tmp_path)}))
    assert altered(usual, changed) == ["run_sessions"]


def test_bytes_count_and_times_do_not(tmp_path, tiny_model):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    config = tiny(tmp_path, webshop={"model": str(model), "warm_start": None})
    weights = model / "model.safetensors"
    before, original = recipes(config), weights.read_bytes()
    weights.write_bytes(original[:-1] + bytes([original[-1] ^ 1]))
    os.utime(weights, (1, 1))
    assert altered(before, recipes(config)) == ["check_shopper", *["train_shopper"] * 2]
    weights.write_bytes(original)
    assert recipes(config) == before


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Edits a module in a copy of the code, and returns the stages whose digest that changes."""
    ignored = shutil.ignore_patterns("__pycache__")
    library = shutil.copytree(PROJECT / "workflow", tmp_path / "moved", ignore=ignored) / "lib"

    def digests():
        for cached in (code_digest.code_digest, code_digest._read, paths.script_of):
            cached.cache_clear()
        return {stage: code_digest.code_digest(stage) for stage in STAGES}

    def change(module, old, new):
        before, file = digests(), library / "snakelm" / module
        monkeypatch.setattr(paths, "LIBRARY", library)
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))
        return {stage for stage, digest in digests().items() if digest != before[stage]}

    yield change
    monkeypatch.undo()
    digests()


@pytest.mark.parametrize(
    ("module", "old", "new"),
    [
        ("errors.py", "class SnakelmError", "VERBOSE = 1\nclass SnakelmError"),
        ("runtime/download.py", '".txt"', '".text"'),
        ("train/loop.py", '"""The one optimiser', '# A remark.\n"""An optimiser'),
        ("train/loop.py", "warmup: int", "warmup: float"),
        ("train/loop.py", "import time\n", "import time\nimport csv\n"),
        ("train/loop.py", "; stopping.", ", so this ends."),
        ("train/loop.py", "resuming after", "going on after"),
        ("llm/models.py", "whose forward pass takes no", "which lacks"),
    ],
)
def test_code_that_does_not_compute_does_not_count(edit, module, old, new):
    assert not edit(module, old, new)


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("collab/grading/math_grader.py", {"grade_sessions", "judge_sessions"}),
        ("collab/grading/latex.py", {"draw_sample", "grade_sessions", "judge_sessions"}),
        ("rl/early_stops.py", {"train_shopper", "train_agent"}),
        ("dna/models/kmers.py", {"score_baselines"}),
    ],
)
def test_code_counts_for_the_stages_that_import_it(edit, module, expected):
    assert edit(module, '"""\n\n', '"""\nCHANGED = 1\n') == expected


def test_a_module_that_is_imported_relatively_counts(edit, tmp_path):
    (tmp_path / "moved/lib/snakelm/rl/limits.py").write_text("MOST = 5\n")
    edit("rl/early_stops.py", "PATIENCE = 5", "from .limits import MOST\nPATIENCE = MOST")
    assert edit("rl/limits.py", "5", "6") == {"train_shopper", "train_agent"}


def test_a_digest_is_the_same_on_every_python(tmp_path):
    (file := tmp_path / "m.py").write_text(
        'def f(x: int = 1):\n    return [f"{x!r:>3}é", *x[1:]]\n'
    )
    assert code_digest._read(file)[0] == "dfd9f193902b66f2"


def test_a_job_refuses_an_input_that_changed_while_it_waited(tmp_path):
    (problems := tmp_path / "own.jsonl").write_text('{"problem": "1+1", "answer": 2}')
    plan = plan_of(tiny(tmp_path, "collab", collab={"sources": {"pens": str(problems)}}))
    run = runs_of(plan, "draw_sample")[0]
    problems.write_text('{"problem": "1+1", "answer": 3}')
    with pytest.raises(SnakelmError, match="jsonl: changed after this run was planned"):
        compute(plan, run)
    run.order["code"] = "of an earlier day"
    with pytest.raises(SnakelmError, match="The code changed"):
        compute(plan, run)


def test_a_check_that_is_due_hides_no_stale_run_and_makes_none_stale(tmp_path):
    config = tiny(tmp_path, "dna", dna={"seeds": [1], "baselines": False})
    run_all(config)
    config["dna"]["tasks"].append("which_motif")
    assert [run.due for run in runs_of(plan_of(config), "finetune_encoder")] == [False, True]
    config["dna"]["epochs"] = 2
    assert [run.due for run in runs_of(plan_of(config), "finetune_encoder")] == [True, True]
