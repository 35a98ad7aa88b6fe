"""The dna tables."""

import shutil
from collections import defaultdict

from snakelm.dna.selection import best, compare_models, rank_models, run_row, summarise
from snakelm.plan.runs import slug
from snakelm.report.tables import Row, group_by, take_over, write_tables
from snakelm.runtime.files import remove
from snakelm.runtime.job import Job, Summary
from snakelm.runtime.store import read_result

CAPTIONS = {
    "models": "Mean MCC over tasks; chosen_share is how often a model leads on resampled dev",
    "summary": "Mean MCC over seeds, at the learning rate chosen on dev, beside the baselines",
    "comparisons": "Paired differences in test MCC, with 95% intervals",
    "data_checks": "Each task as each model reads it",
    "motifs": "How motifs are tokenised",
    "token_lengths": "Share of tokens by length, in each kind of region",
    "length_distances": "Jensen-Shannon distance between the regions' token lengths",
    "token_phylop": "Conservation of the distinct tokens",
    "enrichment": "Mean log2 token enrichment over neutral introns",
    "bin_sizes": "Agreement of other bin sizes with the one used",
}
# A share above which a data check becomes a warning.
WORRYING = {"truncated_share": 0.05, "unknown_share": 0.01}


def _warnings(check: Row) -> list[str]:
    task, counts = check["task"], check["train_class_counts"]
    notes = [
        f"{task}: {check[name]:.1%} is the {name.replace('_', ' ')} under {check['model']}."
        for name, limit in WORRYING.items()
        if check[name] > limit
    ]
    if shared := check["test_rows_in_train"]:
        notes.append(f"{task}: {shared} of {check['test_rows']} test sequences are also in train.")
    if max(counts) > 5 * min(counts):
        notes.append(
            f"{task}: the classes are unbalanced, from {min(counts)} to {max(counts)} rows."
        )
    if check["dev_cut_from_train"]:
        notes.append(f"{task}: it has no dev table, so a tenth of train serves as one.")
    if not check["tokenizer_verified"]:
        notes.append(
            f"{check['model']} names no tokenizer, so only the size of the given one was checked."
        )
    return notes


def _outdone(summary: list[Row]) -> list[str]:
    return [
        f"{task}: the {name} baseline, at dev MCC {row[f'{name}_dev_mcc']:.2f}, beats every model."
        for (task,), models in group_by(summary, "task").items()
        for name in ("length", "kmer")
        if (row := best(models)).get(f"{name}_dev_mcc", -1) > row["dev_mcc"]
    ]


def tabulate(job: Job) -> Summary:
    results, by_stage = take_over(job), defaultdict[str, list[Summary]](list)
    for folder in job.inputs.values():
        result = read_result(folder)
        by_stage[result["stage"]].append(result | {"folder": job.within_results(folder)})
    tuned = by_stage["finetune_encoder"]
    runs = [
        run_row(result) | {"name": result["title"], "folder": result["folder"]} for result in tuned
    ]
    checks = {
        (run["task"], run["model"]): {"task": run["task"], "model": run["model"]}
        | result["summary"]["task_check"]
        for run, result in zip(runs, tuned, strict=True)
    }
    baselines = {
        result["summary"]["task"]: result["summary"] for result in by_stage["score_baselines"]
    }
    summary = [row | baselines.get(row["task"], {}) for row in summarise(runs)]
    # The long path goes last.
    for row in summary:
        row["best_run"] = row.pop("best_run")
    tables = {
        "runs": runs,
        "models": rank_models(runs),
        "summary": summary,
        "comparisons": compare_models(runs),
    }
    tables["data_checks"] = list(checks.values())
    for result in by_stage["analyse_tokens"]:
        tables |= result["summary"]["tables"]
    remove(results / "dna/labelled")
    for result in by_stage["label_sequences"]:
        (results / "dna/labelled").mkdir(parents=True, exist_ok=True)
        shutil.copy(
            results / result["folder"] / "labelled.csv",
            results / f"dna/labelled/{slug(result['label'])}.csv",
        )
    notes = [note for check in checks.values() for note in _warnings(check)] + _outdone(summary)
    notes += [
        f"{run['name']} predicts one class for every test row."
        for run in runs
        if run["predicts_one_class"]
    ]
    return write_tables(results, "dna", tables, CAPTIONS, notes)
