"""A rough estimate of the calls, tokens and money that the due collab jobs will take."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from snakelm.collab.settings import Collab
from snakelm.collab.settings.roles import Role
from snakelm.preflight.jobs import Planned

USUAL_TURNS = 8
# Tokens in an ordinary reply, in a thought with no budget, and in one preference.
REPLY, THOUGHT, PREFERENCE = 250, 1000, 25
CHARACTERS_PER_TOKEN = 4


def _calls(collab: Collab, stage: str, run: dict[str, Any]) -> Iterator[tuple[str, float, float]]:
    """A role, its calls of one kind, and the tokens that each reads besides the prompt files."""
    size = collab.training if run.get("method") == "teacher" else collab
    sessions = size.n_profiles * size.n_sessions * len(collab.datasets)
    if stage == "judge_sessions":
        yield "judge", sessions, 2 * REPLY
    elif stage == "reinforce_reflector":
        yield (
            "judge",
            run["grpo"]["steps"] * run["grpo"]["groups"] * run["grpo"]["group_size"],
            4 * REPLY,
        )
    else:
        turns = min(run["max_turns"], USUAL_TURNS)
        talk = min(turns * 1.3 * REPLY, run["context"])
        yield "user", sessions * turns, talk / 2 + PREFERENCE * collab.rules_per_profile
        yield "agent", sessions * turns * (1 + run["select_notes"]), talk / 2
        yield "reflection", sessions, talk
        yield "extractor", sessions * turns, REPLY / 2


def describe_tokens(collab: Collab, due: Sequence[Planned]) -> str:
    totals: dict[tuple[str, str], Any] = defaultdict(Counter)
    for job in (job for job in due if "roles" in job.order["settings"]):
        run = job.order["settings"]
        fixed = max(map(len, run["prompts"].values())) / CHARACTERS_PER_TOKEN
        for name, calls, read in _calls(collab, job.order["stage"], run):
            if name in run["roles"]:
                role = Role(**run["roles"][name])
                thought = THOUGHT if role.thinking is True else role.thinking or 0
                tokens = calls * (fixed + read), calls * min(role.room_to_reply, REPLY + thought)
                money = {"money": role.price.of(*tokens)} if role.price else {}
                counts = {"calls": calls, "in": tokens[0], "out": tokens[1]}
                totals[name, str(role.model)].update(counts | money)
    lines = [
        f"  {name} ({model}): {own['calls']:,.0f} calls, {own['in']:,.0f} tokens in, "
        f"{own['out']:,.0f} out" + f", costing {own['money']:,.2f}" * ("money" in own)
        for (name, model), own in totals.items()
    ]
    if total := sum(own["money"] for own in totals.values()):
        limit = f"; max_spend is {collab.max_spend:g}" if collab.max_spend is not None else ""
        lines.append(f"  In all, about {total:,.2f} in the currency of your prices{limit}")
    turns = min(collab.max_turns, USUAL_TURNS)
    heading = f"Model calls, roughly, at {turns} turns of up to {REPLY} tokens:"
    return "\n".join([heading, *lines]) + "\n" if lines else ""
