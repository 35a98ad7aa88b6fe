"""The collab study in words, tables, a figure and examples."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from snakelm.collab.inputs.rules import when_then
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.sessions.calls import BAD_REPLIES
from snakelm.collab.sessions.session import Session
from snakelm.collab.sessions.session_log import read_sessions
from snakelm.report.examples import FOLDED, Conversations, Example
from snakelm.report.findings import PAIRED_COLUMNS, Shown, panels, verdict, with_interval
from snakelm.report.statistics import ALPHA

LEAST_AGREEMENT = 0.9
_SCORES = {
    "success": "Solved (%)",
    "user_effort": "Corrections a session",
    "timeout": "Reached the turn limit (%)",
    "user_tokens": "User's tokens a session",
}
_COUNTS = {"completed": "Sessions", "failed": "Failed sessions", "ungraded": "Ungraded"}
_COUNTS |= {kind: kind.replace("_", " ").capitalize() for kind in BAD_REPLIES}
AGENT_TABLES = {
    "agents": Shown(
        "Each agent over all methods, with 95% intervals over profiles and seeds",
        {"agent": "Agent"} | _SCORES | _COUNTS,
        folded=False,
    ),
    "agent_comparisons": Shown(
        "Paired differences between the agents, on the same profiles and problems",
        {"method": "Method", "agent": "Agent", "against": "Against", "metric": "Metric"}
        | {"difference": "Difference"}
        | PAIRED_COLUMNS,
        folded=False,
    ),
}
SHOWN = {
    "methods": Shown(
        "Each method, with 95% intervals over profiles and seeds",
        {"method": "Method"} | _SCORES | _COUNTS,
        folded=False,
    ),
    "summary": Shown(
        "Each method and dataset", {"method": "Method", "dataset": "Dataset"} | _SCORES | _COUNTS
    ),
    "comparisons": Shown(
        "Paired differences, with 95% intervals. Wins are the profiles with a higher value",
        {"dataset": "Dataset", "method": "Method", "against": "Against", "metric": "Metric"}
        | {"difference": "Difference"}
        | PAIRED_COLUMNS,
    ),
    "user_vectors": Shown(
        "Whether users with like preferences get like vectors",
        {"seed": "Seed", "users": "Users", "rho": "Spearman's rho", "p": "p"},
    ),
    "tokens": Shown(
        "Each role's calls and tokens. Thinking is part of what is written",
        {"method": "Method", "seed": "Seed", "role": "Role", "model": "Model", "calls": "Calls"}
        | {"input_tokens": "Read", "output_tokens": "Written", "thinking_tokens": "Thinking"}
        | {"cost": "Cost"},
    ),
    "runs": Shown(
        "Each run's models and files",
        {"method": "Method", "seed": "Seed", "agent": "Agent", "user": "User", "judge": "Judge"}
        | {"audited": "Drafts audited", "audit_agreed": "Judge agreed"}
        | {"sessions": "Transcripts and grades"},
    ),
}


def shown(several_agents: bool) -> dict[str, Shown]:
    if not several_agents:
        return SHOWN
    named = {"runs": {"agent_name": "Name"}, "user_vectors": {"agent": "Agent"}}
    return AGENT_TABLES | {
        name: replace(one, columns=named.get(name, {"agent": "Agent"}) | dict(one.columns))
        for name, one in SHOWN.items()
    }


def answer(table: pd.DataFrame, pairs: pd.DataFrame, side: str) -> str:
    """`table` has a row for each method or agent, and `pairs` starts with their overall rows."""
    if table.success.isna().all():
        return "No session could be graded."
    best = table.loc[table.success.idxmax()]
    rate = with_interval(
        best.success, best.success_low, best.success_high, ".0%", " of its sessions"
    )
    if len(table) == 1:
        return f"{best[side]}, the only {side}, solved {rate}."
    overall, efforts = (
        pairs[pairs.metric == metric].drop_duplicates([side, "against"])
        for metric in ("success", "user_effort")
    )
    compared = verdict(best[side], overall, side, ".1f", " points", 100)
    easiest = table[side][table.user_effort.idxmin()]
    if (efforts.p_holm[(efforts[side] == easiest) | (efforts.against == easiest)] < ALPHA).all():
        compared += f" Users clearly correct {easiest} least."
    return f"{best[side]} solved {rate}. {compared}"


def _names(table: pd.DataFrame) -> pd.Series:
    return table.agent + "/" + table.method if table.agent.nunique() > 1 else table.method


def warnings(methods: pd.DataFrame, runs: pd.DataFrame) -> Iterator[str]:
    audited, agreed = runs.audited.sum(), runs.audit_agreed.sum()
    if agreed < LEAST_AGREEMENT * audited:
        yield (
            f"The judge failed its audit: it agreed with the rules on {agreed} of {audited} "
            f"drafts, and it decided {methods.judged.sum()} others."
        )
    elif not audited and methods.judged.sum():
        yield f"The judge decided {methods.judged.sum()} drafts, and was audited on none."
    for method in methods.assign(method=_names(methods)).to_dict("records"):
        counts = {"failed sessions": method["failed"], "ungraded sessions": method["ungraded"]}
        counts |= {kind.replace("_", " "): method[kind] for kind in BAD_REPLIES}
        if told := ", ".join(f"{name}: {count}" for name, count in counts.items() if count):
            yield f"In {method['planned']} sessions of {method['method']}, {told}."
    for run in runs.to_dict("records"):
        if shared := [role for role in ("user", "judge") if run[role] == run["agent"]]:
            yield f"The agent's model, {run['agent']}, is also the {' and the '.join(shared)}."
    if runs.seed.nunique() == 1:
        yield "There is one seed, so the intervals cover the choice of profiles alone."


def draw_sessions(sessions: pd.DataFrame) -> Figure:
    figure, both = panels(2)
    labels = {"success": "share solved", "user_effort": "corrections"}
    for axes, (column, label) in zip(both, labels.items(), strict=True):
        for method, own in sessions.groupby(_names(sessions), sort=False):
            axes.plot(own["index"] + 1, own[column], ".-", label=method)
            axes.fill_between(
                own["index"] + 1, own[f"{column}_low"], own[f"{column}_high"], alpha=0.15
            )
        axes.set(xlabel="session", ylabel=label, ylim=(0, 1.02 if column == "success" else None))
        axes.locator_params(axis="x", integer=True)
    return figure


def _turns(session: Session) -> Iterator[tuple[str, str]]:
    for place, message in enumerate([*session.messages, None]):
        for thought in (one for one in session.thoughts if one["before"] == place):
            yield f"{thought['role'].capitalize()}{FOLDED}", thought["text"]
        if message:
            yield "User" if message["role"] == "user" else "Agent", message["content"]


def conversations(sample: Sample, file: Path, grades: pd.DataFrame) -> Conversations:
    profiles = {profile.id: profile for profile in sample.profiles}

    def read(wanted: set[int]) -> Mapping[int, Example]:
        notes, found = dict[str, str](), {}
        for place, session in enumerate(read_sessions(file)):
            before = notes.get(session.profile, "")
            if isinstance(learnt := session.learnt, dict):
                cards = "".join(f"{when_then(*card)}\n" for card in learnt.get("cards", ()))
                notes[session.profile] = str(learnt.get("agent_notes", cards + before))
            if place not in wanted:
                continue
            grade, problem = grades.iloc[place], sample.problems[session.index]
            rules = profiles[session.profile].preferences
            beside = {
                "Verdict": f"{grade.status}, by {grade.grader}. {session.error or grade.reason}",
                "Problem": problem.text,
                "Gold answer": problem.reference or problem.details.get("canonical_solution", ""),
                "Draft": session.draft,
                "Preferences enforced": "\n".join(rules[number - 1] for number in grade.violated),
                "Preferences": profiles[session.profile].numbered(),
                "Notes before": before,
                "Notes after": notes.get(session.profile, ""),
            }
            turns = list(_turns(session))
            title = f"User {session.profile}, session {session.index + 1}: {grade.status}"
            found[place] = Example(title, grade.status == "correct", turns, list(beside.items()))
        return found

    return Conversations(list(grades.status), read)
