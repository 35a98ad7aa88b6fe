"""The dna tables: every run, the choice on dev, and the comparison on test."""

from collections.abc import Iterator

import pandas as pd

from snakelm.dna.results import presentation
from snakelm.dna.results.comparison import compare_models, rank_models, rows_by_model, summarise
from snakelm.dna.results.selection import at_chosen_rates, read_runs
from snakelm.report.findings import findings, save_figure
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import read_result


def _summaries(job: Job, name: str) -> pd.DataFrame:
    return pd.DataFrame(read_result(folder)["summary"] for folder in job.folders(name))


def _labelling_warnings(job: Job) -> Iterator[str]:
    for result in map(read_result, job.folders("labelled")):
        rows, cut, blank = (result["summary"][key] for key in ("rows", "truncated", "all_n"))
        if cut or blank:
            yield f"{result['label']}: of {rows} rows, {cut} were cut short and {blank} are all N."


def tabulate_dna(job: Job) -> Summary:
    runs = read_runs(job.folders("runs"))
    chosen = at_chosen_rates(runs)
    tasks = chosen.groupby("task", sort=False)
    test_rows = {str(task): rows_by_model(own, "test") for task, own in tasks}
    summary, models = summarise(chosen, test_rows), rank_models(chosen)
    if len(baselines := _summaries(job, "baselines")):
        summary = summary.merge(baselines)
    # The long path goes last.
    summary["best_run"] = summary.pop("best_run").map(job.within_results)
    pairs = compare_models(chosen, test_rows)
    described = pd.DataFrame(read_result(job.inputs["tasks"].parent)["summary"]["tasks"])
    encoded = _summaries(job, "encoded")[
        ["tokenizer_verified", "mean_tokens", "truncated_share", "unknown_share"]
    ]
    checks = summary[["task", "model"]].merge(described).join(encoded)
    tables = {"runs": runs.assign(folder=runs.folder.map(job.within_results)), "models": models}
    tables |= {"summary": summary, "comparisons": pairs, "data_checks": checks}
    analyses = job.spec["settings"]["runs"]["analyses"]
    caption = "Test MCC by task, with 95% intervals over seeds and test rows"
    return findings(
        job,
        presentation.answer(models, summary, pairs),
        [*presentation.warnings(chosen, summary, checks), *_labelling_warnings(job)],
        tables,
        presentation.SHOWN | {name: presentation.ANALYSES[name] for name in analyses},
        [save_figure(job, "tasks", presentation.draw_tasks(summary), caption)],
    )


if __name__ == "__main__":
    run_stage(tabulate_dna)
