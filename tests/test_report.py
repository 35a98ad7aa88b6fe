import html
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
from playwright.sync_api import sync_playwright

from scripted_server import Script, Server, cast, write_study
from snakelm.report import examples
from snakelm.report.page import write_interim_page
from snakelm.report.tables import write_csv
from support import plan_of, prepare, rows_of, run_all, runs_of, snakemake, tiny

MARKUP = "</p><script>document.title = 'ran'</script><img src=x>"
pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    class Rude(Script):
        def reply(self, kind, messages):
            if kind == "extraction":
                return '{"quote": "", "final_answer": ""}'
            return super().reply(kind, messages) + MARKUP * (kind == "agent")

    folder = tmp_path_factory.mktemp("report")
    with Server(Rude()) as server:
        config = tiny(folder / "results")
        config["dna"]["models"] = {"<b>$x^$": config["dna"]["models"]["evolen"]}
        config["collab"] = (
            write_study(folder, 3, 3) | cast(server.url) | {"n_profiles": 3, "n_sessions": 3}
        )
        config["collab"]["methods"] = ["vanilla", "reflection"]
        config["collab"]["audit_share"] = 1
        run_all(config)
    return config


@pytest.fixture
def page(finished, chromium):
    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 360, "height": 740}, offline=True)
        page.goto(Path(finished["results"], "report.html").as_uri())
        yield page


def test_each_study_opens_with_its_answer_and_then_its_warnings(page):
    dna, collab, webshop = page.locator("h2 + .answer").all_inner_texts()
    assert "<b>$x^$ is the only model" in dna and "95% interval" in dna
    assert "too close to call" in collab and "too close to call" in webshop
    dna, collab, webshop = page.locator(".answer + .warnings").all_inner_texts()
    assert "not clearly better than chance" in dna and "untrained" in webshop
    assert "failed its audit: it agreed with the rules on 0 of 18" in collab


def test_everything_opens_by_keyboard_and_fits_a_phone(page):
    for _ in range(page.locator("a, summary").count()):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('details:not([open]) > summary')"):
            page.keyboard.press("Enter")
    assert not page.locator("details:not([open])").count()
    for width in (360, 1000, 1280):
        page.set_viewport_size({"width": width, "height": 740})
        edges = "[...document.querySelectorAll('td, p, img')].map(e => e.getBoundingClientRect())"
        assert page.evaluate(f"{edges}.every(box => box.width && box.right <= innerWidth)")


def test_text_stays_text_links_lead_to_files_and_examples_are_whole(page, finished):
    text = page.locator("body").text_content()
    assert page.title() == "snakelm results" and MARKUP in text
    assert all(word in text for word in ("Gold answer", "Preferences", "Notes after", "Missed"))
    assert page.locator("td[data-heading='Solved (%)']").first.text_content().startswith("100.0 ")
    assert page.locator("details.failure").count() and not page.locator("th:has-text('_')").count()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    links = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    files = [Path(finished["results"], unquote(link)) for link in links if link[0] != "#"]
    assert {".csv", ".tex", ".pdf", ".svg", ""} <= {file.suffix for file in files}
    assert [file for file in files if not file.exists()] == []
    assert (
        r"\$x\textasciicircum \$" in Path(finished["results"], "latex/dna-models.tex").read_text()
    )
    assert len(list(Path(finished["results"]).glob("figures/*.pdf"))) == 5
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
    studies = ["dna", "collab", "webshop"]
    write_interim_page(results, studies, studies, [run.order for run in plan if run.due])
    page = (results / "report.html").read_text()
    assert "<b>failed</b> train_shopper topp09-seed0 The loss is nan" in page
    assert "dna/summary.csv" in page and "webshop/runs.csv" not in page


def test_examples_are_sampled_to_a_fixed_size_and_keep_rare_failures(tmp_path):
    outcomes = [number != 17_000 for number in range(18_000)]

    def read(wanted):
        return {
            n: examples.Example("t", outcomes[n], [("User", "<" * 9000)] * 30, []) for n in wanted
        }

    run = examples.Conversations(outcomes, read)
    examples.save_examples(file := tmp_path / "examples.json", {"a": run, "b": run})
    assert examples.MAX_BYTES / 2 < len(html.escape(file.read_text())) < 1.1 * examples.MAX_BYTES
    assert file.read_text().count('"succeeded": false') == 2


def test_no_cell_is_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", [{"a": "=1+1", "b": "-1", "c": -0.5, "d": "@x"}])
    assert rows_of(tmp_path / "t.csv") == [{"a": "'=1+1", "b": "-1", "c": "-0.5", "d": "'@x"}]
