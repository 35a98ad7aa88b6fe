"""Play every session of one method, with all users in flight at once."""

import asyncio

from snakelm.collab.memory.methods import memory_maker
from snakelm.collab.sessions.calls import wanted_models
from snakelm.collab.sessions.evaluation import Evaluation
from snakelm.collab.settings import SessionsRun
from snakelm.llm.serving import serve
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.job import Job, Summary, run_stage


async def _serve_and_play(job: Job, evaluation: Evaluation) -> None:
    run = job.settings(SessionsRun)
    new_memory, models = await memory_maker(job, run), wanted_models(job, run)
    # Retrieval takes the last GPU; with only one, the servers leave it room.
    spare = int(run.ranking is not None and len(visible_gpus()) > 1)
    crowded = run.ranking is not None and not spare
    async with serve(job, models, run.context, beside_trainer=crowded, spare_gpus=spare) as engines:
        await evaluation.play(engines, new_memory)


def run_sessions(job: Job) -> Summary:
    evaluation = Evaluation(job)
    if evaluation.has_work:
        asyncio.run(_serve_and_play(job, evaluation))
    return evaluation.finish()


if __name__ == "__main__":
    run_stage(run_sessions)
