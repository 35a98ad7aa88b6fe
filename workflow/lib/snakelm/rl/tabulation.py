"""Read a study's runs, and write its tables, figures and examples."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from snakelm.report.examples import Conversations, Example, save_examples
from snakelm.report.findings import findings, save_figure
from snakelm.rl import results
from snakelm.runtime.files import read_jsonl
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import read_result

BY_STEP = {"val_success": "validation success", "kept_groups": "groups kept", "entropy": "entropy"}
Json = dict[str, Any]
# A stored episode and its run's settings -> how the report shows it.
Show = Callable[[Json, Json], Example]


def _conversations(folder: Path, test: Path | None, show: Show, settings: Json) -> Conversations:
    """The test, or else the last validation; and the validation before training."""
    validations = sorted(folder.glob("episodes/validation-*.jsonl"))
    files = {"After training": test or validations[-1], "Before training": validations[0]}
    if not settings["steps"]:
        files = {"Untrained": files["After training"]}

    def examples() -> Iterator[tuple[str, Example]]:
        for when, file in files.items():
            for one in (show(episode, settings) for episode in read_jsonl(file)):
                outcome = "succeeded" if one.succeeded else "failed"
                yield when, replace(one, title=f"{when}, {outcome}: {one.title}")

    return Conversations(
        [(when, one.succeeded) for when, one in examples()],
        lambda wanted: {n: one for n, (_, one) in enumerate(examples()) if n in wanted},
    )


def tabulate(job: Job, show: Show) -> Summary:
    listed, tests = job.spec["settings"]["runs"], iter(job.folders("tests"))
    varies = {
        "variant": len(set(listed["variants"])) > 1,
        "filter": len({run["filter"] for run in listed["runs"]}) > 1,
    }
    naming = [key for key in varies if varies[key]] or ["filter"]
    rows, curves, outcomes, examples = [], [], [], {}
    for folder, variant, tested in zip(
        job.folders("runs"), listed["variants"], listed["tested"], strict=True
    ):
        result = read_result(folder)
        settings, summary = result["settings"], result["summary"]
        run = {"filter": settings["filter_name"], "seed": settings["seed"], "variant": variant}
        run["arm"] = "/".join(run[key] for key in naming)
        episodes = next(tests) / "episodes.jsonl" if tested else None
        if episodes:
            summary |= results.with_test_intervals(read_result(episodes.parent)["summary"])
            won = (float(show(episode, settings).succeeded) for episode in read_jsonl(episodes))
            outcomes += [run | {"goal": goal, "success": one} for goal, one in enumerate(won)]
        rows.append(run | summary | {"name": result["title"], "folder": job.within_results(folder)})
        curve = results.read_curve(folder, result["attempts"][-1]["gpus"])
        curves.append(pd.DataFrame([run]).merge(curve, how="cross"))
        name = f"{run['arm']}-seed{run['seed']}"
        examples[name] = _conversations(folder, episodes, show, settings)
    save_examples(job.output("examples"), examples)
    runs, steps = pd.DataFrame(rows), pd.concat(curves)
    arms, pairs = results.compare_arms(pd.DataFrame(outcomes)) if outcomes else [pd.DataFrame()] * 2
    across = "gpu_hours" if steps.gpu_hours.any() else "hours"
    by_time = results.draw_curves(steps, across, {"val_success": BY_STEP["val_success"]})
    caption = "By step: the mean over seeds, in a band from lowest to highest"
    figures = [
        save_figure(job, "steps", results.draw_curves(steps, "step", BY_STEP), caption),
        save_figure(job, "cost", by_time, "Validation success against training time"),
    ]
    tables = {"runs": runs, "curves": steps, "filters": arms}
    tables = {name: table.drop(columns="arm", errors="ignore") for name, table in tables.items()}
    tables["comparisons"] = results.spelt_out(pairs, runs)
    warnings = results.warnings(runs, steps)
    shown = results.shown(varies["variant"])
    return findings(job, results.answer(runs, arms, pairs), warnings, tables, shown, figures)
