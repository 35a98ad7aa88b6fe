"""The collab tables: each method's scores, and the paired comparison of methods and agents."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from snakelm.collab.grading.grade import GRADES
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.results import presentation
from snakelm.collab.results.measures import compare, describe, with_parts
from snakelm.collab.results.vector_check import check_vectors
from snakelm.collab.sessions.session_log import SESSIONS
from snakelm.collab.settings.roles import Price
from snakelm.report.examples import save_examples
from snakelm.report.findings import findings, save_figure
from snakelm.report.tables import Row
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


def _token_rows(result: dict[str, Any], prices: dict[str, Any]) -> Iterator[Row]:
    for role, counts in result["summary"].get("tokens", {}).items():
        row = {"role": role, "model": result["settings"]["roles"][role]["model"]} | counts
        if role in prices and result["settings"]["roles"][role].get("price"):
            row["cost"] = Price(**prices[role]).of(counts["input_tokens"], counts["output_tokens"])
        yield row


def _server_warnings(job: Job) -> Iterator[str]:
    for result in map(read_result, (*job.folders("runs"), *job.folders("judged"))):
        for role, notes in result["summary"].get("server_notes", {}).items():
            model = result["settings"]["roles"][role]["model"]
            yield f"For the {role}'s model, {model}, {'; '.join(notes)}."


def _comparisons(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    def within(column: str, rows: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
        parts = list(rows.groupby(column, sort=False))
        return [("all", rows)] * (len(parts) > 1 or column == "dataset") + parts

    methods = (
        compare(own, "method", dataset=dataset, agent=agent)
        for agent, of_agent in within("agent", rows)
        for dataset, own in within("dataset", of_agent)
    )
    agents = (compare(own, "agent", method=method) for method, own in within("method", rows))
    return {"comparisons": pd.concat(methods), "agent_comparisons": pd.concat(agents)}


def _answer(rows: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> str:
    of_methods = presentation.answer(describe(rows, ["method"]), tables["comparisons"], "method")
    if len(tables["agents"]) == 1:
        return of_methods
    of_agents = presentation.answer(tables["agents"], tables["agent_comparisons"], "agent")
    return f"Of the agents, {of_agents}" + f" Of the methods, {of_methods}" * (
        rows.method.nunique() > 1
    )


def tabulate_collab(job: Job) -> Summary:
    sample, listed = Sample.load(job.inputs["sample"]), job.spec["settings"]["runs"]
    graded, runs, vectors, tokens, examples = [], [], [], [], {}
    names = product(listed["agents"], listed["methods"], listed["seeds"])
    folders = map(job.folders, ("runs", "by_rules", "judged"))
    for (agent, *_), folder, *grading in zip(names, *folders, strict=True):
        played, ruled, judged = map(read_result, (folder, *grading))
        run = {key: played["settings"][key] for key in ("method", "seed")} | {"agent": agent}
        grades = pd.DataFrame(row | run | {"draft": None} for row in read_jsonl(folder / GRADES))
        graded.append(with_parts(grades))
        examples[played["label"]] = presentation.conversations(sample, folder / SESSIONS, grades)
        roles = played["settings"]["roles"] | judged["settings"]["roles"]
        runs.append(
            run
            | {name: role["model"] for name, role in roles.items()}
            | {"agent_name": agent, "tokenizer": ruled["settings"]["tokenizer"]}
            | {key: judged["summary"][key] for key in ("audited", "audit_agreed")}
            | dict.fromkeys(("sessions", "grades"), job.within_results(folder))
        )
        for result in (played, judged):
            tokens += [run | row for row in _token_rows(result, listed["prices"][agent])]
        if run["method"] == "rag_vector":
            vectors.append(run | check_vectors(job.inputs["sample"], folder / SESSIONS))
    save_examples(job.output("examples"), examples)
    rows, arm = pd.concat(graded, ignore_index=True), ["method", "agent"]
    tables = _comparisons(rows) | {
        "agents": describe(rows, ["agent"]),
        "methods": (methods := describe(rows, arm)),
        "summary": describe(rows, ["method", "dataset", "agent"]),
        "sessions": describe(
            rows, ["method", "index", "dataset", "agent"], ("success", "user_effort")
        ),
        "user_vectors": pd.DataFrame(vectors),
        "tokens": pd.DataFrame(tokens),
        "runs": pd.DataFrame(runs),
    }
    several = len(listed["agents"]) > 1
    for row in methods.to_dict("records"):
        counts = (f"{row[name]} {name}" for name in ("planned", "completed", "failed", "ungraded"))
        job.say(f"{row['agent']} with " * several + f"{row['method']}: {', '.join(counts)}")
    caption = "Success and corrections by session, with 95% intervals"
    return findings(
        job,
        _answer(rows, tables),
        [
            *presentation.warnings(methods, tables["runs"]),
            *_run_warnings(job),
            *_server_warnings(job),
        ],
        tables,
        presentation.shown(several),
        [save_figure(job, "sessions", presentation.draw_sessions(tables["sessions"]), caption)],
    )


if __name__ == "__main__":
    run_stage(tabulate_collab)
