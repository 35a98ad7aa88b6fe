"""The dna tables: every run, the choice on dev, and the comparison on test."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from snakelm.dna.models.objective import METRIC_NAMES
from snakelm.dna.results import presentation
from snakelm.dna.results.comparison import compare_models, rank_models, rows_by_model, summarise
from snakelm.dna.results.selection import NONE, at_chosen_rates, for_each_seed, read_runs
from snakelm.report.findings import findings, save_figure
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import read_result

ENCODING = ("tokenizer_verified", "mean_tokens", "truncated_share", "unknown_share")


def _summaries(job: Job, name: str) -> pd.DataFrame:
    return pd.DataFrame(read_result(folder)["summary"] for folder in job.folders(name))


def _labelling_warnings(job: Job) -> Iterator[str]:
    for result in map(read_result, job.folders("labelled")):
        rows, cut, blank = (result["summary"][key] for key in ("rows", "truncated", "all_n"))
        if cut or blank:
            yield f"{result['label']}: of {rows} rows, {cut} were cut short and {blank} are all N."


def _as_written(table: pd.DataFrame, metrics: pd.Series) -> pd.DataFrame:
    """Each score also under its own name, such as `test_mcc`, which is blank for other tasks."""
    columns = {}
    for name, values in table.items():
        for metric in metrics.unique() if "_score" in name else ():
            if (own := name.replace("_score", f"_{metric}")) not in table:
                columns[own] = values.where(metrics == metric)
        columns[name] = (
            values.astype(object).where(values != NONE)
            if name in ("seed", "learning_rate")
            else values
        )
    return pd.DataFrame(columns)


def _encodings(job: Job) -> pd.DataFrame:
    """For each task and each way of tuning a model."""
    listed, arms = _summaries(job, "encoded")[list(ENCODING)], job.spec["settings"]["runs"]["arms"]
    tasks = [row["task"] for row in read_result(job.inputs["tasks"].parent)["summary"]["tasks"]]
    return (
        pd.DataFrame(product(tasks, arms), columns=["task", "model"]).join(listed).explode("model")
    )


def tabulate_dna(job: Job) -> Summary:
    runs = read_runs(job.folders("runs"))
    chosen = at_chosen_rates(for_each_seed(runs))
    tasks = chosen.groupby("task", sort=False)
    test_rows = {str(task): rows_by_model(own, "test") for task, own in tasks}
    summary, models = summarise(chosen, test_rows), rank_models(chosen)
    if len(baselines := _summaries(job, "baselines")):
        pattern = f"_({'|'.join(METRIC_NAMES)})$"
        scores = baselines.set_axis(
            baselines.columns.str.replace(pattern, "_score", regex=True), axis=1
        )
        summary = summary.merge(scores.T.groupby(level=0, sort=False).first().T.infer_objects())
    # The long path goes last.
    summary["best_run"] = summary.pop("best_run").map(job.within_results)
    pairs = compare_models(chosen, test_rows)
    described = pd.DataFrame(read_result(job.inputs["tasks"].parent)["summary"]["tasks"])
    checks = summary[["task", "model"]].merge(described).merge(_encodings(job))
    listed = runs.assign(folder=runs.folder.map(job.within_results))
    overall = pd.Series(
        summary.metric.iloc[0] if summary.metric.nunique() == 1 else "score", models.index
    )
    tables = {
        "runs": _as_written(listed, runs.metric),
        "models": _as_written(models, overall),
        "summary": _as_written(summary, summary.metric),
        "comparisons": pairs,
        "data_checks": checks,
    }
    analyses = job.spec["settings"]["runs"]["analyses"]
    name = presentation.score_name(summary)
    caption = f"Test {name} by task, with 95% intervals over seeds and test rows"
    figures = [save_figure(job, "tasks", presentation.draw_tasks(summary), caption)]
    if folders := job.folders("explained"):
        text = {"dtype": {"task": str, "output": str}, "keep_default_na": False}
        bases = pd.concat(
            (pd.read_csv(f / "mutagenesis.csv", **text) for f in folders), ignore_index=True
        )
        caption = "How far the selected model's log-odds or measurement fall when a base is mutated"
        figures.append(
            save_figure(job, "mutagenesis", presentation.draw_mutagenesis(bases), caption)
        )
    return findings(
        job,
        presentation.answer(models, summary, pairs),
        [*presentation.warnings(chosen, summary, checks), *_labelling_warnings(job)],
        tables,
        presentation.SHOWN | {name: presentation.ANALYSES[name] for name in analyses},
        figures,
    )


if __name__ == "__main__":
    run_stage(tabulate_dna)
