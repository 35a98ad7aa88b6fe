import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from scripted_server import Script, Server, cast, write_study
from snakelm.plan.planner import report_so_far
from snakelm.report import examples
from snakelm.report.tables import write_csv
from support import plan_of, prepare, rows_of, run_all, runs_of, snakemake, tiny

MARKUP = "</p><script>document.title = 'ran'</script><img src=x>"
pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    class Rude(Script):
        def reply(self, kind, messages):
            return super().reply(kind, messages) + MARKUP * (kind == "agent")

    folder = tmp_path_factory.mktemp("report")
    with Server(Rude()) as server:
        config = tiny(folder / "results")
        config["dna"]["models"] = {"<b>$x^$": config["dna"]["models"]["evolen"]}
        config["collab"] = (
            write_study(folder, 3, 3) | cast(server.url) | {"n_profiles": 3, "n_sessions": 3}
        )
        config["collab"]["methods"] = ["vanilla", "reflection"]
        run_all(config)
    return config


def test_the_page_opens_alone_and_text_stays_text(finished, chromium, tmp_path):
    page = shutil.copy(Path(finished["results"], "report.html"), tmp_path)
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--disable-gpu",
    ]
    command = [
        chromium,
        "--headless",
        *quiet,
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path}",
    ]
    dom = subprocess.run(
        [*command, "--dump-dom", f"file://{page}"], text=True, capture_output=True, timeout=120
    ).stdout
    assert "<title>snakelm results</title>" in dom and "<script" not in dom
    assert (
        html.escape(MARKUP, quote=False) in dom and "Notes after" in dom and "After training" in dom
    )
    assert [source[:5] for source in re.findall(r'src="([^"]*)"', dom)] == ["data:"] * 4
    assert len(list(Path(finished["results"]).glob("figures/*.pdf"))) == 4
    assert {row["study"] for row in rows_of(Path(finished["results"], "usage.csv"))} == {
        "dna",
        "collab",
        "webshop",
    }


def test_snakemakes_own_report_holds_the_tables_and_figures(finished, tmp_path):
    status, output = snakemake("--report", tmp_path / "all.zip", config=finished)
    assert status == 0, output
    shutil.unpack_archive(tmp_path / "all.zip", tmp_path)
    assert {"runs.csv", "comparisons.csv", "curves.csv", "usage.csv", "dna-tasks.svg"} <= {
        file.name for file in tmp_path.rglob("*")
    }


def test_a_failed_run_is_named_beside_the_studies_that_finished(finished, tmp_path):
    results = shutil.copytree(finished["results"], tmp_path / "results", symlinks=True)
    plan = plan_of(
        finished | {"results": str(results), "webshop": finished["webshop"] | {"filters": "topp09"}}
    )
    (run,) = runs_of(plan, "train_shopper")
    (prepare(plan, run) / "error.txt").write_text("The loss is nan")
    report_so_far(plan)
    page = (results / "report.html").read_text()
    assert f"<b>failed</b> train_shopper/{Path(run.folder).name} The loss is nan" in page
    assert "dna/summary.csv" in page and "webshop/runs.csv" not in page


def test_examples_are_sampled_to_a_fixed_size(tmp_path):
    endless = iter(lambda: examples.Example("t", [("User", "<" * 9000)] * 30, []), None)
    examples.save_examples(tmp_path, {"a": endless, "b": endless}, {"a": 18_000, "b": 18_000})
    shown = html.escape((tmp_path / examples.EXAMPLES).read_text())
    assert examples.MAX_BYTES / 2 < len(shown) < 1.1 * examples.MAX_BYTES


def test_no_cell_is_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", [{"a": "=1+1", "b": "-1", "c": -0.5, "d": "@x"}])
    assert rows_of(tmp_path / "t.csv") == [{"a": "'=1+1", "b": "-1", "c": "-0.5", "d": "'@x"}]
