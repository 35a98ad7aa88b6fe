"""Play every session of one method. All users are in flight at once."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product

from snakelm.collab.inputs.sample import Profile, Sample
from snakelm.collab.memory import Memory
from snakelm.collab.memory.methods import UNORDERED
from snakelm.collab.sessions.calls import Calls
from snakelm.collab.sessions.meter import Meter
from snakelm.collab.sessions.session import play_session
from snakelm.collab.sessions.session_log import SessionLog
from snakelm.collab.settings import SessionsRun
from snakelm.llm.engine import Engine, gather, until
from snakelm.llm.failures import FailureLimit
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.job import Job, Summary

LOG_EVERY = 100
# A profile's number, and the sessions that share one memory.
Chain = tuple[int, list[int]]


def chains(run: SessionsRun, sample: Sample) -> list[Chain]:
    together: dict[object, list[int]] = {}
    for index, problem in enumerate(sample.problems):
        scope = problem.dataset if run.memory_scope == "per_dataset" else None
        together.setdefault(index if run.method in UNORDERED else scope, []).append(index)
    return list(product(range(len(sample.profiles)), together.values()))


class Evaluation:
    def __init__(self, job: Job) -> None:
        self._job, self._run = job, job.settings(SessionsRun)
        self._sample, self._log = Sample.load(job.inputs["sample"]), SessionLog(job.folder)
        self._meter = Meter(job, self._run)
        profiles, problems = self._sample.profiles, self._sample.problems
        self._planned = [
            (profile.id, index) for profile in profiles for index in range(len(problems))
        ]
        self._failures = FailureLimit(
            "sessions", len(self._planned), job.execution.max_failure_rate
        )

    async def _follow(
        self,
        queue: Iterator[Chain],
        engines: Mapping[str, Engine],
        new_memory: Callable[[Profile], Memory],
    ) -> None:
        for number, indices in queue:
            profile = self._sample.profiles[number]
            memory = new_memory(profile)
            for index in indices:
                if (profile.id, index) in self._log.completed:
                    session = self._log[profile.id, index]
                else:
                    calls = Calls(self._run, engines, (profile.id, index), number, self._meter)
                    session = await play_session(
                        calls, self._run, profile, index, self._sample.problems[index], memory
                    )
                    self._log.add(session)
                    self._failures.count(session.error or session.reflection_error)
                    self._report()
                if session.status == "completed":
                    memory.absorb(session.learnt, session.messages)

    def _report(self) -> None:
        done = len(self._log.completed)
        self._job.progress(f"{done} of {len(self._planned)} sessions")
        if done % LOG_EVERY == 0:
            self._job.log_metrics(done, {"completed": done, "failures": self._failures.failed})

    async def play(
        self, engines: Mapping[str, Engine], new_memory: Callable[[Profile], Memory]
    ) -> None:
        job, queue = self._job, iter(chains(self._run, self._sample))
        workers = job.execution.max_requests * (len(visible_gpus()) if job.device == "cuda" else 1)
        with self._meter:
            await until(
                lambda: bool(job.stop),
                gather(self._follow(queue, engines, new_memory) for _ in range(workers)),
            )

    @property
    def has_work(self) -> bool:
        return len(self._log.completed) < len(self._planned)

    def finish(self) -> Summary:
        self._log.settle(self._planned)
        planned, completed = len(self._planned), len(self._log.completed)
        summary = {"planned": planned, "completed": completed, "failed": planned - completed}
        self._job.log_metrics(planned, summary)
        self._job.say(", ".join(f"{count} {name}" for name, count in summary.items()))
        return summary | self._meter.summary()
