"""The real Snakefile, run by Snakemake."""

import os
import re
import subprocess

import pytest

from snakelm.config import load_settings, read_config
from snakelm.errors import SnakelmError
from snakelm.runtime.paths import PROJECT
from snakelm.settings_page import settings_page
from support import DELTA, TINY, job_counts, plan_of, rows_of, runs_of, snakemake, tiny


@pytest.mark.parametrize("profile", ["delta", "slurm"])
def test_the_full_config_dry_runs_offline_and_says_what_it_reserves(tmp_path, profile):
    arguments = "-n", "--profile", f"profiles/{profile}", "--config", f"results={tmp_path}"
    status, output = snakemake(*arguments, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert status == 0, output
    assert job_counts(output)["train_shopper"] == 4 and "threads: 32" in output
    assert (
        "webshop: 9 SLURM jobs, 100 GPU-hours" + ", 304 Delta service units" * (profile == "delta")
        in output
    )
    assert 400 < int(re.search(r"Disk: about (\d+) GB", output)[1]) < 500


def test_a_large_sweep_is_tens_of_jobs(tmp_path):
    dna = {
        "data": "hf://datasets/a/b",
        "tasks": [f"t{n}" for n in range(56)],
        "seeds": list(range(5)),
    }
    config = {
        "results": str(tmp_path / "r"),
        "dna": dna | {"models": {"a": "hf://a/a", "b": "hf://a/b"}},
    }
    assert "dna: 30 SLURM jobs" in snakemake("-nq", "rules", *DELTA, config=config)[1]


def test_without_a_gpu_the_full_config_stops_and_points_to_the_demo(tmp_path):
    status, output = snakemake(
        "--config", f"results={tmp_path}", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert status == 1 and "make demo" in output and "Traceback" not in output
    assert not list(tmp_path.glob("store/*/"))


def test_without_a_sandbox_code_is_refused_before_any_job(tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    config = tiny(tmp_path / "r", "collab", collab={"datasets": "bigcodebench"})
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    assert "A real run would be refused" in snakemake("-n", config=config, env=environment)[1]
    status, output = snakemake(config=config, env=environment)
    assert status == 1 and "bubblewrap" in output and not list(tmp_path.glob("r/store/*/"))


def test_graphs_draw_and_the_docs_are_current(dot, tmp_path):
    for option in ("--dag", "--rulegraph"):
        _, output = snakemake(option, config=tiny(tmp_path / "r"))
        graph = output[output.index("digraph") :]
        picture = subprocess.run(
            [dot, "-Tsvg"], input=graph, text=True, capture_output=True, check=True
        ).stdout
    labels = re.compile(r">(\w+)</text>")
    assert set(labels.findall(picture)) == set(
        labels.findall((PROJECT / "docs/rulegraph.svg").read_text())
    )
    assert (PROJECT / "docs/settings.md").read_text() == settings_page(), "run `make docs`"


def test_lint_asks_only_for_conda_environments():
    findings = set(
        re.findall(r"^ +\* (.+):$", snakemake("--lint", "--configfile", TINY)[1], re.MULTILINE)
    )
    assert findings == {"Specify a conda environment or container for each rule."}


def test_a_bad_config_fails_with_a_message_and_no_traceback(tmp_path):
    status, output = snakemake("--config", "dna={seds: [1]}", config=tiny(tmp_path / "r"))
    assert status == 1 and "dna: unknown key seds (did you mean seeds?); allowed:" in output
    assert "Traceback" not in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"webshop": {"filters": ["top_k"]}}, "unknown filter top_k in `filters`; allowed: topk25"),
        (
            {"collab": {"methods": ["reflect"]}},
            "unknown method reflect in `methods`; allowed: vanilla",
        ),
        ({"collab": {"profiles": "gone.json"}}, "collab.profiles: gone.json does not exist"),
        ({"collab": {"reflection_checkpoint": "demo://tiny-lm"}}, "is the stock model"),
        ({"collab": {"judge": {"url": "https://me:key@host", "model": "m"}}}, "takes no key"),
        ({"dna": {"tasks": ["nope"]}}, "dna.tasks: unknown task nope; allowed: one_motif"),
        ({"dna": {"seeds": []}}, "dna.seeds: needs at least one value"),
        ({"device": "gpu"}, "device: Input should be 'auto', 'cpu' or 'cuda'"),
    ],
)
def test_errors_name_the_key_and_what_is_allowed(tmp_path, change, message):
    with pytest.raises(SnakelmError, match=re.escape(message)):
        plan_of(tiny(tmp_path, **change))


def test_values_work_as_typed():
    typed = {
        "dna.learning_rates": "3e-5, 0.0001",
        "dna": {"seeds": ["7", "8"]},
        "webshop.learning_rate": "3e-5",
    }
    settings = load_settings(typed, from_file=False)
    assert (settings.dna.learning_rates, settings.dna.seeds) == (["3e-5", "0.0001"], [7, 8])
    assert (settings.webshop.learning_rate, settings.webshop.steps) == (3e-5, 400)


def test_a_key_set_twice_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("dna:\n  seeds: [1]\n  seeds: [2]\n")
    with pytest.raises(SnakelmError, match="line 3: not valid YAML: seeds is set twice"):
        read_config(tmp_path / "c.yaml")


@pytest.mark.parametrize("name", ["demo", "smoke"])
def test_the_other_configs_plan(tmp_path, name, monkeypatch):
    monkeypatch.chdir(PROJECT)
    plan = plan_of(read_config(PROJECT / f"config/{name}.yaml") | {"results": str(tmp_path)})
    assert runs_of(plan, "write_report")[0].order["settings"]["runs"]["studies"] == [
        "dna",
        "collab",
        "webshop",
    ]


def test_the_workflow_works_as_a_module(tmp_path):
    (tmp_path / "Snakefile").write_text(
        f"module lm:\n    snakefile: {str(PROJECT / 'Snakefile')!r}\n    config: config['lm']\n\n"
        "use rule * from lm as lm_*\n\n"
        "rule count:\n    input: 'out/webshop/runs.csv'\n    output: 'count.txt'\n"
        "    shell: 'wc -l < {input} > {output}'\n"
    )
    inner = tiny("out", "webshop", webshop={"warm_start": None, "filters": "topk25", "steps": 1})
    outer = {"results": str(tmp_path / "c"), "lm": inner}
    status, output = snakemake("--cores", 2, config=outer, cwd=tmp_path)
    assert status == 0, output
    assert len(rows_of(tmp_path / "out/webshop/runs.csv")) == 1
    inner["webshop"] |= {"filters": "topk25,nofilter", "test_episodes": 0}
    status, output = snakemake("count.txt", "--cores", 2, config=outer, cwd=tmp_path)
    assert status == 0 and (tmp_path / "count.txt").read_text() == "3\n", output
