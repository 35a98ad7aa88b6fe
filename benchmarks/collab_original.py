"""The original evaluation's procedure: its batches, and the order of its prompts."""

from unittest.mock import patch

from snakelm.collab.memory import Notes, Reflection, Selection, as_text, as_the_agent
from snakelm.collab.sessions import session
from snakelm.collab.sessions.evaluation import chains
from snakelm.llm.engine import gather
from snakelm.runtime.paths import PROMPTS

BATCH = 10


def write_prompts(folder):
    """The simulated user reads the problem before the profile."""
    text = (PROMPTS / "collab/user.txt").read_text()
    profile, problem = text.index("You are: "), text.index("Your problem:")
    (folder / "user.txt").write_text(f"{text[:profile]}{text[problem:]}\n{text[profile:problem]}")
    return str(folder)


def _quoting(before, after):
    return lambda kept: [{"role": "user", "content": f"{before}\n\n{as_text(kept)}\n\n{after}"}]


class QuotingReflection(Reflection):
    """Selection and reflection each quote the transcript in a prompt of their own."""

    async def reminder(self, calls, transcript):
        if not self.notes:
            return ""
        prompt = _quoting(calls.prompt("select_notes"), f"Notes:\n{self.notes}")
        chosen = await calls.fill("agent", Selection, prompt, transcript)
        return calls.prompt("reminder", notes=chosen.relevant_notes)

    async def reflect(self, calls, transcript):
        prompt = _quoting(calls.prompt("reflect", notes=self.notes or "(none yet)"), "")
        return (await calls.fill("reflection", Notes, prompt, transcript)).model_dump()


def _reminder_first(calls, briefing, reminder):
    def prompt(kept):
        system, *rest = as_the_agent(calls, briefing, "")(kept)
        return [system | {"content": f"{reminder}\n{system['content']}".strip()}, *rest]

    return prompt


async def play(evaluation, engines):
    """Ten profiles at a time, each batch waiting for its slowest."""
    run = evaluation._run
    queue = chains(run, evaluation._sample)
    with patch.object(session, "as_the_agent", _reminder_first):
        for at in range(0, len(queue), BATCH):
            await gather(
                evaluation._follow(iter([chain]), engines, lambda _: QuotingReflection(run))
                for chain in queue[at : at + BATCH]
            )
