"""The webshop tables: every run, and the paired comparison of the filters."""

from itertools import zip_longest
from pathlib import Path

import pandas as pd

from snakelm.report.examples import save_examples
from snakelm.report.findings import findings, save_figure
from snakelm.rl import results
from snakelm.runtime.files import read_jsonl, remove, write_text
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import read_result
from snakelm.webshop.results.episodes import conversations, succeeded
from snakelm.webshop.results.runner_files import LOGS, RESULT_LINE, link_runner_files

BY_STEP = {"val_success": "validation success", "kept_groups": "groups kept", "entropy": "entropy"}


def tabulate_webshop(job: Job) -> Summary:
    root, folders = Path(job.spec["results"]), job.folders("runs")
    rows, curves, outcomes, examples = [], [], [], {}
    remove(root / LOGS)
    for folder, tested in zip_longest(folders, job.folders("tests")):
        result = read_result(folder)
        settings, summary = result["settings"], result["summary"]
        run, rule = (
            {"filter": settings["filter_name"], "seed": settings["seed"]},
            settings["success_rule"],
        )
        if episodes := tested and tested / "episodes.jsonl":
            summary |= results.with_test_intervals(read_result(tested)["summary"])
            played = enumerate(read_jsonl(episodes))
            outcomes += [run | {"goal": n, "success": float(succeeded(e, rule))} for n, e in played]
        rows.append(run | summary | {"name": result["title"], "folder": job.within_results(folder)})
        curve = results.read_curve(folder, "WebShop", result["attempts"][-1]["gpus"])
        curves.append(pd.DataFrame([run]).merge(curve, how="cross"))
        examples[result["label"]] = conversations(folder, episodes, rule)
        link_runner_files(root, folder, result["title"])
    lines = ((folder / RESULT_LINE).read_text(encoding="utf-8") for folder in folders)
    write_text(root / LOGS.with_suffix(".log"), "".join(lines))
    save_examples(job.output("examples"), examples)
    runs, steps = pd.DataFrame(rows), pd.concat(curves)
    filters, pairs = (
        results.compare_filters(pd.DataFrame(outcomes)) if outcomes else [pd.DataFrame()] * 2
    )
    across = "gpu_hours" if steps.gpu_hours.any() else "hours"
    by_time = results.draw_curves(steps, across, {"val_success": BY_STEP["val_success"]})
    caption = "Each filter by step: the mean over seeds, in a band from lowest to highest"
    figures = [
        save_figure(job, "steps", results.draw_curves(steps, "step", BY_STEP), caption),
        save_figure(job, "cost", by_time, "Validation success against training time"),
    ]
    tables = {"runs": runs, "curves": steps, "filters": filters, "comparisons": pairs}
    answer = results.answer(runs, filters, pairs)
    return findings(job, answer, results.warnings(runs), tables, results.SHOWN, figures)


if __name__ == "__main__":
    run_stage(tabulate_webshop)
