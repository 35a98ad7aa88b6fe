"""Teach the reflection model to write the teacher's reflections."""

from snakelm.collab.reflector.lessons import read_lessons
from snakelm.collab.settings import ReflectionSftRun
from snakelm.llm.thinking import CLOSING
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.episodes import Episode, Segment, given_reply
from snakelm.train.policy import Policy
from snakelm.train.ranks import join_ranks
from snakelm.train.sft import fit


def fit_reflector(job: Job) -> Summary:
    run = job.settings(ReflectionSftRun)
    with join_ranks(job.device) as ranks:
        policy = Policy(job.inputs["start"], ranks, job.execution)
        chat, examples = policy.format, []
        lessons = read_lessons(job.inputs["sessions"], chat, run.held_out, run.context)
        unthinking = chat.encode(f"{CLOSING}\n\n") * chat.opens_thinking
        for lesson in lessons.train:
            segment = Segment(lesson.prompt)
            segment.add_reply(
                given_reply([*unthinking, *chat.encode(lesson.reply), chat.end_of_turn])
            )
            examples.append(Episode([segment]))
        return fit(job, policy, examples, run.sft, run.seed) | {"too_long": lessons.too_long}


if __name__ == "__main__":
    run_stage(fit_reflector)
