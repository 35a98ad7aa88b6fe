"""Results of the first release, made here by that release's own code, open whole."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from snakelm.runtime.paths import PROJECT
from snakelm.upkeep import upgrade
from support import job_counts, lines_of, rows_of, run_all, snakelm, snakemake

RELEASE = "74622ba"
COSTLY = (
    "pretrain_encoder finetune_encoder run_sessions fit_reflector reinforce_reflector "
    "warm_start_shopper train_shopper test_shopper"
).split()
# Finishes tiny.yaml. Then one more seed's fine-tuning and one more method's sessions are cut short.
OLD_RUNS = """
import json, os, signal, sys
from pathlib import Path
from snakelm.errors import Interrupted
from snakelm.runtime.checkpoints import Checkpoints
from support import *

config = tiny(sys.argv[1], checkpoint_minutes=0)
run_all(config)
config["dna"]["seeds"].append(3)
config["collab"]["methods"].insert(0, "oracle")
plan = plan_of(config)
sessions = runs_of(plan, "run_sessions")[0]
compute(plan, sessions)
for name in ("done", "result.json"):
    Path(sessions.folder, name).unlink()
log = Path(sessions.folder, "sessions.jsonl")
log.write_text(log.read_text().partition("\\n")[0].replace('"calls":', '"calls":777') + "\\n")
seal = Checkpoints.seal
Checkpoints.seal = lambda *given: (seal(*given), os.kill(os.getpid(), signal.SIGTERM))
try:
    compute(plan, runs_of(plan, "finetune_encoder")[-1])
except Interrupted:
    Path(sys.argv[1] + ".json").write_text(json.dumps(config))
"""


def contents(folder):
    skipped = ("spec.json", "result.json", "done", ".lock")
    files = (file for file in folder.rglob("*") if file.is_file() and file.name not in skipped)
    return {file.read_bytes() for file in files}


def test_format_1_is_refused_until_keep_and_then_nothing_is_paid_for_again(
    tmp_path, monkeypatch, capsys
):
    old, results = tmp_path / "old", tmp_path / "results"
    old.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=PROJECT)
    subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
    environment = os.environ | {"PYTHONPATH": f"{old}/workflow/lib:{old}/tests"}
    subprocess.run([sys.executable, "-c", OLD_RUNS, results], cwd=old, env=environment, check=True)
    config = json.loads(results.with_suffix(".json").read_text())
    tables = {name: rows_of(results / name / "runs.csv") for name in ("dna", "webshop")}
    before = contents(results / "store")
    (reflector,) = results.glob("store/reinforce_reflector/*/model")

    status, output = snakemake("-n", config=config)
    assert status == 1 and "snakelm keep" in output and "Traceback" not in output
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "symlink_to", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        upgrade.upgrade(results, "upgrade")
    assert "snakelm keep" in snakemake("-n", config=config)[1]
    status, output = snakelm("keep", "--reason", "upgrade", "--configfile", f"{results}.json")
    assert status == 0, output

    assert len(before - contents(results / "store")) <= 1, "only the cache of digests may go"
    assert (reflector / "model.safetensors").exists()
    due = job_counts(snakemake("-n", config=config)[1])
    assert {name: due[name] for name in COSTLY if name in due} == {
        "finetune_encoder": 1,
        "run_sessions": 1,
    }
    run_all(config)
    assert "resuming after step" in capsys.readouterr().out
    first, *others = lines_of(results / "collab/runs/default/oracle/seed0/sessions.jsonl")
    assert str(first["calls"]).startswith("777") and len(others) == 3
    for name, rows in tables.items():
        for was, now in zip(rows, rows_of(results / name / "runs.csv"), strict=False):
            assert was | {"folder": None} == {key: now[key] for key in was} | {"folder": None}

    longer = config | {"webshop": config["webshop"] | {"steps": 3}}
    del longer["dna"], longer["collab"]
    (file := tmp_path / "longer.json").write_text(json.dumps(longer))
    assert "train_shopper" not in snakelm("prune", "--configfile", file)[1]
    run_all(longer)
    assert "resuming after step 2" in capsys.readouterr().out
