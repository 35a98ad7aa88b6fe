"""The webshop tables."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from snakelm.report.examples import Example, save_examples
from snakelm.report.statistics import wilson_interval
from snakelm.report.tables import Row, take_over, write_tables
from snakelm.runtime.files import read_jsonl, remove, write_text
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import read_result
from snakelm.webshop.runner_files import LOGS, RESULT_LINE, link_runner_files

CURVES = {
    "val_success": "val-env/WebShop/success",
    "train_success": "train/WebShop/success",
    "kept_groups": "rollout/filter_kept_count",
    "entropy": "actor/entropy",
}


def _test_intervals(summary: Summary) -> dict[str, float]:
    return {
        f"{name}_{end}": bound
        for name, rate in summary.items()
        if name.startswith("test_success")
        for end, bound in zip(
            ("low", "high"), wilson_interval(rate, summary["test_episodes"]), strict=True
        )
    }


def _curve(folder: Path, gpus: int) -> Iterator[Row]:
    by_step: dict[int, Row] = {}
    for row in read_jsonl(folder / "metrics.jsonl"):
        by_step.setdefault(row["step"], {}).update(row)
    for step, row in by_step.items():
        hours = row.get("timing_s/train_total", 0) / 3600
        yield {"step": step, "hours": hours, "gpu_hours": hours * gpus} | {
            name: row.get(key) for name, key in CURVES.items()
        }


def _examples(folder: Path) -> Iterator[Example]:
    """Episodes from the last validation and from the first, in turn."""
    first, *_, last = sorted(folder.glob("episodes/validation-*.jsonl"))
    for pair in zip(read_jsonl(last), read_jsonl(first), strict=True):
        for episode, when in zip(pair, ("After", "Before"), strict=True):
            turns = [
                part
                for turn in episode["turns"]
                for part in (("Shop", turn["prompt"]), ("Agent", turn["reply"]))
            ]
            beside = [
                (key.capitalize(), str(episode[key]))
                for key in ("wanted", "bought", "options", "score")
            ]
            yield Example(
                f"{when} training, return {episode['return']:g}: {episode['goal']}", turns, beside
            )


def tabulate(job: Job) -> Summary:
    results, rows, notes, lines = take_over(job), [], [], []
    curves, examples, totals = [], dict[str, Iterable[Example]](), {}
    remove(results / LOGS)
    for folder in job.inputs.values():
        result = read_result(folder)
        settings, summary = result["settings"], result["summary"]
        run = {"filter": settings["filter_name"], "seed": settings["seed"]}
        curves += [run | row for row in _curve(folder, result["attempts"][-1]["gpus"])]
        examples[result["label"]] = _examples(folder)
        totals[result["label"]] = 2 * settings["validation_episodes"]
        rows.append(
            run
            | summary
            | _test_intervals(summary)
            | {"name": result["title"], "folder": job.within_results(folder)}
        )
        if summary["stop_reason"]:
            notes.append(f"{result['label']} stopped early: {summary['stop_reason']}.")
        link_runner_files(results, folder, result["title"])
        lines.append((folder / RESULT_LINE).read_text(encoding="utf-8"))
    write_text(results / LOGS.with_suffix(".log"), "".join(lines))
    save_examples(job.folder, examples, totals)
    captions = {"runs": "A row per run; rates are 0 to 1, with 95% intervals on the test split"}
    return write_tables(results, "webshop", {"runs": rows, "curves": curves}, captions, notes)
