"""GRPO on single reflections. The reward is a judge's 0 to 3 for the notes, plus 0.5 for form."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal

from pydantic import ValidationError

from snakelm.collab.memory import Notes
from snakelm.collab.reflector.lessons import Lesson, read_lessons
from snakelm.collab.sessions.calls import Calls, Form, wanted_models
from snakelm.collab.sessions.meter import Meter
from snakelm.collab.settings import ReflectionGrpoRun
from snakelm.errors import SnakelmError
from snakelm.llm.engine import Engine, RequestFailed, Sampling, gather
from snakelm.llm.failures import FailureLimit
from snakelm.llm.seeds import derive_seed
from snakelm.llm.thinking import without_thinking
from snakelm.rl.environment import EpisodeFailed, Info, Player
from snakelm.rl.grpo import GrpoLearner
from snakelm.rl.sampler import POLICY, Sampler
from snakelm.rl.settings import Conversation
from snakelm.rl.task import comparable
from snakelm.runtime.files import write_json
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.settings import pick
from snakelm.runtime.store import FORMAT, read_result
from snakelm.train.batching import Epochs
from snakelm.train.episodes import Episode
from snakelm.train.loop import StepMetrics
from snakelm.train.ranks import join_ranks

FORM_REWARD = 0.5
HELD_OUT_LESSONS = 256


class Coverage(Form):
    reasoning: str
    score: Literal[0, 1, 2, 3]


class _Reflecting:
    """An environment of one turn."""

    def __init__(self, lesson: Lesson, calls: Calls) -> None:
        self._lesson, self._calls = lesson, calls
        self.scores: dict[str, float] = {}

    async def reset(self, *, seed: int, options: Info) -> tuple[str, Info]:
        *history, request = self._lesson.messages
        return request["content"], {"history": history}

    async def step(self, action: str) -> tuple[str, float, bool, bool, Info]:
        lesson, calls, text = self._lesson, self._calls, without_thinking(action)
        try:
            notes, well_formed = Notes.model_validate_json(text).agent_notes, 1.0
        except ValidationError:
            notes, well_formed = text, 0.0
        corrections = "\n".join(f"- {message}" for message in lesson.corrections) or "(none)"
        prompt = calls.single(
            "judge_notes", corrections=corrections, reference=lesson.notes, candidate=notes
        )
        try:
            coverage = (await calls.fill("judge", Coverage, prompt)).score
        except RequestFailed as error:
            raise EpisodeFailed(str(error)) from None
        self.scores = {"coverage": coverage, "format": well_formed}
        return "", coverage + FORM_REWARD * well_formed, True, False, {}


class _Training:
    def __init__(
        self, job: Job, run: ReflectionGrpoRun, learner: GrpoLearner, sampler: Sampler
    ) -> None:
        self.job, self.run, self.learner, self.sampler = job, run, learner, sampler
        chat, grpo = learner.policy.format, run.grpo
        self.player = Player(chat, pick(Conversation, grpo, max_turns=1, context=run.context))
        self.lessons = read_lessons(
            job.inputs["sessions"], chat, run.held_out, run.context - grpo.max_reply_tokens
        )
        self.meter = Meter(job, run)
        self.epochs = Epochs(len(self.lessons.train), grpo.groups, run.seed)
        self.failures = FailureLimit(
            "judge calls",
            grpo.steps * grpo.groups * grpo.group_size,
            job.execution.max_failure_rate,
        )

    async def _attempt(
        self, engines: Mapping[str, Engine], lesson: Lesson, place: tuple[int, int, int]
    ) -> Episode:
        grpo, route, seed = self.run.grpo, place[1], derive_seed(self.run.seed, place)
        sampling = Sampling(grpo.max_reply_tokens, grpo.temperature, seed, route=route)
        reflecting = _Reflecting(lesson, Calls(self.run, engines, place, route, self.meter))
        episode = await self.player.play(
            reflecting,
            "train",
            seed,
            lambda context, _: engines[POLICY].generate(context, sampling),
        )
        episode.metrics |= reflecting.scores
        return episode

    def _play(
        self, lessons: Sequence[Lesson], samples: int, step: int
    ) -> tuple[list[list[Episode]], StepMetrics]:
        """The groups, without the samples that the judge failed on, and their mean rewards."""

        async def work(engines: Mapping[str, Engine]) -> list[list[Episode]]:
            return await gather(
                gather(
                    self._attempt(engines, lesson, (step, number, sample))
                    for sample in range(samples)
                )
                for number, lesson in enumerate(lessons)
            )

        played = self.sampler.play(work, self.learner.trainer.progress["updates"])
        episodes = [episode for group in played for episode in group]
        for episode in episodes:
            self.failures.count(episode.error)
        scored = [episode for episode in episodes if episode.reward is not None]
        if not scored:
            raise SnakelmError(f"The judge scored no sample of a step: {episodes[0].error}")
        means = {
            name: fmean(episode.metrics[name] for episode in scored)
            for name in ("coverage", "format")
        }
        means |= {
            "reward": means["coverage"] + FORM_REWARD * means["format"],
            "masked": len(episodes) - len(scored),
        }
        return comparable(played), means

    def _step(self, step: int) -> StepMetrics:
        lessons = [self.lessons.train[index] for index in self.epochs.batch(step)]
        groups, means = self._play(lessons, self.run.grpo.group_size, step)
        learnt = self.learner.learn(groups, derive_seed(self.run.seed, step)) if groups else {}
        return (
            {f"train/{name}": value for name, value in means.items()}
            | self.sampler.seconds
            | learnt
        )

    def _held_out_reward(self) -> float | None:
        if not self.lessons.held_out:
            return None
        groups, means = self._play(
            self.lessons.held_out[:HELD_OUT_LESSONS], self.run.grpo.group_size, 0
        )
        for group in groups[:1]:
            self.learner.inspect(group[:2], self.run.grpo.temperature)
        self.job.log_metrics(
            self.learner.trainer.step, {f"held_out/{k}": v for k, v in means.items()}
        )
        return means["reward"]

    def complete(self) -> Summary:
        trainer = self.learner.trainer
        trainer.resume(self.job)
        if not trainer.step:
            trainer.progress["start_reward"] = self._held_out_reward()
        trainer.run(self.job, self.run.grpo.steps, self.run.seed, self._step)
        return {
            "steps": trainer.step,
            "held_out_reward_start": trainer.progress["start_reward"],
            "held_out_reward": self._held_out_reward(),
            "too_long": self.lessons.too_long,
        }


def reinforce_reflector(job: Job) -> Summary:
    run = job.settings(ReflectionGrpoRun)
    with join_ranks(job.device) as ranks:
        learner = GrpoLearner.load(job.inputs["start"], run.grpo, ranks, job.execution, run.seed)
        with Sampler(job, learner.policy, run.context, wanted_models(job, run)) as sampler:
            training = _Training(job, run, learner, sampler)
            with training.meter:
                summary = training.complete() | training.meter.summary()
        learner.policy.export(job.folder / "model")
    if job.is_main:
        sft = read_result(job.inputs["start"].parent)
        manifest = {
            "format": FORMAT,
            "base_model": sft["inputs"]["start"],
            "data": sft["inputs"]["sessions"],
        }
        write_json(
            job.folder / "model" / "snakelm.json",
            manifest | {"sft_steps": sft["summary"]["steps"], "grpo_steps": summary["steps"]},
        )
    return summary


if __name__ == "__main__":
    run_stage(reinforce_reflector)
