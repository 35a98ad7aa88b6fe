"""The webshop tables: every run, and the paired comparison of the filters and variants."""

from pathlib import Path
from typing import Any

from snakelm.report.examples import Example
from snakelm.rl.tabulation import tabulate
from snakelm.runtime.files import remove, write_text
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import read_result
from snakelm.webshop.results.runner_files import LOGS, RESULT_LINE, link_runner_files


def _show(episode: dict[str, Any], settings: dict[str, Any]) -> Example:
    turns = [
        part
        for turn in episode["turns"]
        for part in (("Shop", turn["prompt"]), ("Agent", turn["reply"]))
    ]
    score, chosen = episode["score"][settings["success_rule"]], episode["options"].items()
    beside = {
        "Goal": episode["goal"],
        "Missed": "; ".join(episode.get("missed", ())),
        "Wanted": episode["wanted"],
        "Bought": episode["bought"] or "nothing",
        "Options chosen": ", ".join(f"{name}: {value}" for name, value in chosen),
        "Score": f"{score:.2f} of 1",
    }
    return Example(episode["goal"], score >= 1, turns, list(beside.items()))


def tabulate_webshop(job: Job) -> Summary:
    root, folders = Path(job.spec["results"]), job.folders("runs")
    remove(root / LOGS)
    for folder in folders:
        link_runner_files(root, folder, read_result(folder)["title"])
    lines = ((folder / RESULT_LINE).read_text(encoding="utf-8") for folder in folders)
    write_text(root / LOGS.with_suffix(".log"), "".join(lines))
    return tabulate(job, _show)


if __name__ == "__main__":
    run_stage(tabulate_webshop)
