"""The collab tables: each method's scores, and the paired comparison of the methods."""

from collections.abc import Iterator

import pandas as pd

from snakelm.collab.grading.grade import GRADES
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.results import presentation
from snakelm.collab.results.measures import compare, describe, with_parts
from snakelm.collab.results.vector_check import check_vectors
from snakelm.collab.sessions.session_log import SESSIONS
from snakelm.report.examples import save_examples
from snakelm.report.findings import findings, save_figure
from snakelm.runtime.files import read_jsonl
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import read_result


def _run_warnings(job: Job) -> Iterator[str]:
    for folder in job.folders("by_rules"):
        for task, why in read_result(folder)["summary"]["excluded_tasks"].items():
            yield f"{task} is left out: its own solution fails here ({why})."
    for result in map(read_result, job.folders("reflectors")):
        before, after = (result["summary"][f"held_out_reward{end}"] for end in ("_start", ""))
        if before is None or after <= before:
            seen = (
                "was not measured" if before is None else f"went from {before:.2f} to {after:.2f}"
            )
            name = f"The reflection model of {result['label']}"
            yield f"{name} may be untrained: its held-out reward {seen}."


def tabulate_collab(job: Job) -> Summary:
    sample, graded, runs, vectors, examples = Sample.load(job.inputs["sample"]), [], [], [], {}
    for folder, *grading in zip(*map(job.folders, ("runs", "by_rules", "judged")), strict=True):
        played, ruled, judged = map(read_result, (folder, *grading))
        run = {key: played["settings"][key] for key in ("method", "seed")}
        grades = pd.DataFrame(row | run | {"draft": None} for row in read_jsonl(folder / GRADES))
        graded.append(with_parts(grades))
        examples[played["label"]] = presentation.conversations(sample, folder / SESSIONS, grades)
        roles = played["settings"]["roles"] | judged["settings"]["roles"]
        runs.append(
            run
            | {name: role["model"] for name, role in roles.items()}
            | {"tokenizer": ruled["settings"]["tokenizer"]}
            | {key: judged["summary"][key] for key in ("audited", "audit_agreed")}
            | dict.fromkeys(("sessions", "grades"), job.within_results(folder))
        )
        if run["method"] == "rag_vector":
            vectors.append(run | check_vectors(job.inputs["sample"], folder / SESSIONS))
    save_examples(job.output("examples"), examples)
    rows = pd.concat(graded, ignore_index=True)
    datasets = [("all", rows), *rows.groupby("dataset", sort=False)]
    tables = {
        "methods": (methods := describe(rows, ["method"])),
        "summary": describe(rows, ["method", "dataset"]),
        "sessions": describe(rows, ["method", "index", "dataset"], ("success", "user_effort")),
        "comparisons": pd.concat([compare(own, str(name)) for name, own in datasets]),
        "user_vectors": pd.DataFrame(vectors),
        "runs": pd.DataFrame(runs),
    }
    for row in methods.to_dict("records"):
        counts = (f"{row[name]} {name}" for name in ("planned", "completed", "failed", "ungraded"))
        job.say(f"{row['method']}: {', '.join(counts)}")
    caption = "Success and corrections by session, with 95% intervals"
    return findings(
        job,
        presentation.answer(methods, tables["comparisons"]),
        [*presentation.warnings(methods, tables["runs"]), *_run_warnings(job)],
        tables,
        presentation.SHOWN,
        [save_figure(job, "sessions", presentation.draw_sessions(tables["sessions"]), caption)],
    )


if __name__ == "__main__":
    run_stage(tabulate_collab)
