import os
import subprocess
import sys
from pathlib import Path

from snakelm.runtime.paths import PROJECT
from support import rows_of, snakemake, tiny


def test_a_wheel_lays_out_a_project_that_runs_on_its_own(tmp_path):
    site, project = tmp_path / "site", tmp_path / "my project"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=PROJECT,
        check=True,
    )
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *tmp_path.glob("*.whl"), site], check=True
    )

    def snakelm(*arguments, cwd=tmp_path):
        command = [sys.executable, "-m", "snakelm.cli", *arguments]
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=cwd, env=environment, text=True, capture_output=True)

    assert snakelm("init", project).returncode == 0
    assert "Nothing was written" in snakelm("init", project).stderr
    assert snakemake("-n", "--configfile", "config/demo.yaml", cwd=project)[0] == 0
    config = tiny(
        project / "out", "webshop", webshop={"warm_start": None, "filters": "topk25", "steps": 1}
    )
    status, output = snakemake(config=config, cwd=project)
    assert status == 0, output
    assert len(rows_of(Path(project, "out/webshop/runs.csv"))) == 1
    states = {
        line.split()[0]
        for line in snakelm("status", "--configfile", "out.json", cwd=project).stdout.splitlines()
    }
    assert states == {"finished"}
