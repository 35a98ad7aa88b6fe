"""The collab study in words, tables, a figure and examples."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from snakelm.collab.inputs.rules import when_then
from snakelm.collab.inputs.sample import Sample
from snakelm.collab.sessions.calls import BAD_REPLIES
from snakelm.collab.sessions.session_log import read_sessions
from snakelm.report.examples import Conversations, Example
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
    "runs": Shown(
        "Each run's models and files",
        {"method": "Method", "seed": "Seed", "agent": "Agent", "user": "User", "judge": "Judge"}
        | {"audited": "Drafts audited", "audit_agreed": "Judge agreed"}
        | {"sessions": "Transcripts and grades"},
    ),
}


def answer(methods: pd.DataFrame, pairs: pd.DataFrame) -> str:
    if methods.success.isna().all():
        return "No session could be graded."
    best = methods.loc[methods.success.idxmax()]
    rate = with_interval(
        best.success, best.success_low, best.success_high, ".0%", " of its sessions"
    )
    if len(methods) == 1:
        return f"{best.method}, the only method, solved {rate}."
    overall = pairs[pairs.metric == "success"].drop_duplicates(["method", "against"])
    compared = verdict(best.method, overall, "method", ".1f", " points", 100)
    efforts = pairs[pairs.metric == "user_effort"].drop_duplicates(["method", "against"])
    easiest = methods.loc[methods.user_effort.idxmin()]
    own = efforts[(efforts.method == easiest.method) | (efforts.against == easiest.method)]
    if (own.p_holm < ALPHA).all():
        compared += f" Users clearly correct {easiest.method} least."
    return f"{best.method} solved {rate}. {compared}"


def warnings(methods: pd.DataFrame, runs: pd.DataFrame) -> Iterator[str]:
    audited, agreed = runs.audited.sum(), runs.audit_agreed.sum()
    if agreed < LEAST_AGREEMENT * audited:
        yield (
            f"The judge failed its audit: it agreed with the rules on {agreed} of {audited} "
            f"drafts, and it decided {methods.judged.sum()} others."
        )
    elif not audited and methods.judged.sum():
        yield f"The judge decided {methods.judged.sum()} drafts, and was audited on none."
    for method in methods.to_dict("records"):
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
        for method, own in sessions.groupby("method", sort=False):
            axes.plot(own["index"] + 1, own[column], ".-", label=method)
            axes.fill_between(
                own["index"] + 1, own[f"{column}_low"], own[f"{column}_high"], alpha=0.15
            )
        axes.set(xlabel="session", ylabel=label, ylim=(0, 1.02 if column == "success" else None))
        axes.locator_params(axis="x", integer=True)
    return figure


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
            turns = [
                ("User" if m["role"] == "user" else "Agent", m["content"]) for m in session.messages
            ]
            title = f"User {session.profile}, session {session.index + 1}: {grade.status}"
            found[place] = Example(title, grade.status == "correct", turns, list(beside.items()))
        return found

    return Conversations(list(grades.status), read)
