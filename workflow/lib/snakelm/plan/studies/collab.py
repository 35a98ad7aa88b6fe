"""sample -> sessions per method and seed -> grades; and the reflection model's own training."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from snakelm.errors import SnakelmError
from snakelm.plan.fingerprints import fingerprint
from snakelm.plan.runs import Input, Plan, Run, local_path, read_prompts
from snakelm.plan.settings.base import pick
from snakelm.plan.settings.collab import (
    DATASETS,
    MEMORY_PROMPTS,
    METHODS,
    PROMPT_FIELDS,
    TALK_PROMPTS,
    Collab,
    GradeRun,
    JudgeRun,
    Ranking,
    ReflectionGrpoRun,
    ReflectionSftRun,
    Role,
    SampleRun,
    SessionsRun,
)
from snakelm.plan.sources import is_local
from snakelm.plan.studies.cast import Player, add_cast, player
from snakelm.runtime.files import open_text


def _holds_code(name: str, source: Input) -> bool:
    if name == "bigcodebench" or source.producer or ".json" not in Path(source.path).name:
        return name == "bigcodebench"
    with open_text(Path(source.path)) as stream:
        return '"instruct_prompt"' in stream.read(1 << 16)


def _libraries(python: str) -> Input:
    """Installing a library for the tests must make code grades stale."""
    root = Path(python).expanduser().parent.parent
    installed = sorted(path.name for path in root.glob("lib/python*/site-packages/*.dist-info"))
    return Input(str(root), f"{fingerprint(installed)}/libraries")


class _Planner:
    def __init__(self, plan: Plan, collab: Collab) -> None:
        self.plan, self.collab, self.player = plan, collab, partial(player, plan, collab)
        self._prompts = read_prompts("collab", collab.prompts, PROMPT_FIELDS)
        sources = DATASETS | collab.sources
        datasets = {
            name: plan.source(f"collab.sources.{name}", sources[name]) for name in collab.datasets
        }
        self.has_code = any(_holds_code(*dataset) for dataset in datasets.items())
        self.files = {f"dataset:{name}": source for name, source in datasets.items()}
        if collab.profiles:
            self.files["profiles"] = plan.source("collab.profiles", collab.profiles)
        self.sample = plan.add("draw_sample", "evaluation", pick(SampleRun, collab), self.files)

    def prompts(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self._prompts[name] for name in names}

    def retrieval(self, method: str) -> dict[str, Input]:
        settings = self.collab.retrieval
        inputs = {
            name: self.plan.model(f"collab.retrieval.{name}", getattr(settings, name))
            for name in ("embedder", "reranker")
        }
        if method == "rag_vector" and settings.projection_corpus:
            inputs["corpus"] = self.plan.source(
                "collab.retrieval.projection_corpus", settings.projection_corpus
            )
        return inputs

    def sessions(self, method: str, seed: int, sample: Run, **players: Player) -> Run:
        """`players` take the place of the usual ones."""
        collab, inputs = self.collab, {"sample": sample.output()}
        own = collab.custom_methods.get(method)
        uses = tuple(MEMORY_PROMPTS) if own else METHODS.get(method, ("reflect",))
        fields: dict[str, Any] = {
            "method": method,
            "seed": seed,
            "prompts": self.prompts([*TALK_PROMPTS, *uses]),
        }
        if own:
            file, fields["custom_class"] = own.rsplit(":", 1)
            inputs["method"] = self.plan.local(local_path(f"collab.custom_methods.{method}", file))
        elif "rerank" in uses:
            inputs |= self.retrieval(method)
            fields["ranking"] = pick(Ranking, collab.retrieval)
        # A setting that a method does not read must not make it stale.
        if "select_notes" not in uses:
            fields["select_notes"] = False
        if method in ("vanilla", "oracle", "teacher"):
            fields["memory_scope"] = "across"
        roles = [
            "user",
            "agent",
            *["reflection"] * ("reflect" in uses),
            *["extractor"] * ("extract" in uses),
        ]
        cast = {role: players.get(role) or self.player(role) for role in roles}
        label, computes = f"{method}-seed{seed}", "ranking" in fields
        return add_cast(
            self.plan,
            "run_sessions",
            label,
            SessionsRun,
            fields,
            cast,
            inputs,
            title=f"exp_{label}",
            computes=computes,
        )

    def trained_reflector(self, seed: int) -> Input:
        plan, collab, training = self.plan, self.collab, self.collab.training
        sizes = {"n_profiles": training.n_profiles, "n_sessions": training.n_sessions}
        files = self.files | {"exclude": self.sample.output()}
        sample = plan.add("draw_sample", "training", pick(SampleRun, collab, **sizes), files)
        teacher, stock = self.player("teacher"), self.player("reflection").model
        sampling = collab.agent.model_dump(include={"temperature", "top_p", "max_tokens"})
        agent = replace(teacher, role=teacher.role.model_copy(update=sampling))
        taught = {
            "sessions": self.sessions(
                "teacher", seed, sample, agent=agent, reflection=teacher
            ).output()
        }
        assert stock
        sft = plan.add(
            "fit_reflector",
            f"seed{seed}",
            pick(ReflectionSftRun, training, context=collab.context, seed=seed),
            taught | {"start": stock},
            computes=True,
            project="collab",
            title=f"reflection-sft-seed{seed}",
        )
        return add_cast(
            plan,
            "reinforce_reflector",
            f"seed{seed}",
            ReflectionGrpoRun,
            {"grpo": training.grpo, "held_out": training.held_out, "seed": seed}
            | {"prompts": self.prompts(["judge_notes"])},
            {"judge": self.player("judge")},
            taught | {"start": sft.output("model")},
            title=f"reflection-grpo-seed{seed}",
        ).output("model")

    def reflector(self, seed: int) -> Player:
        collab, given = self.collab, self.collab.reflection_checkpoint
        role = pick(Role, collab.reflection, url=None, api_key_env=None)
        if not given:
            return Player(role, "trained-reflector", self.trained_reflector(seed))
        model = self.plan.model("collab.reflection_checkpoint", given)
        stock = collab.reflection.model or collab.model
        if given == stock or (
            is_local(stock)
            and Path(stock).exists()
            and self.plan.local(Path(stock)).identity == model.identity
        ):
            raise SnakelmError(
                "collab.reflection_checkpoint: is the stock model; name a trained one, "
                "or leave it unset to have one trained"
            )
        return Player(role, "given-reflector", model)

    def code_tasks(self) -> Run:
        sandbox, inputs = self.collab.sandbox, {"sample": self.sample.output()}
        inputs |= {"libraries": _libraries(sandbox.python)} if sandbox.python else {}
        return self.plan.add("check_code_tasks", "evaluation", sandbox, inputs)

    def evaluation(self, method: str, seed: int) -> Run:
        plan, collab = self.plan, self.collab
        players = {"reflection": self.reflector(seed)} if method == "reflection_grpo" else {}
        sessions, user = self.sessions(method, seed, self.sample, **players), self.player("user")
        label = sessions.spec["label"]
        inputs = {"sample": self.sample.output(), "sessions": sessions.output()}
        tools = {"tokenizer": user.model} if user.model else {}
        if self.has_code:
            tools["code_tasks"] = self.code_tasks().output()
        sandbox = collab.sandbox if self.has_code else None
        tokenizer = user.name if user.model else "words"
        settings = pick(GradeRun, collab, sandbox=sandbox, tokenizer=tokenizer)
        grades = plan.add("grade_sessions", label, settings, inputs | tools)
        if self.has_code:
            plan.sandboxed |= {sessions, grades, self.code_tasks()}
        return add_cast(
            plan,
            "judge_sessions",
            label,
            JudgeRun,
            {"seed": seed, "prompts": self.prompts(["judge_answer"])},
            {"judge": self.player("judge")},
            inputs | {"grades": grades.output()},
            title=f"grades_{label}",
        )


def plan_collab(plan: Plan, collab: Collab) -> None:
    planner = _Planner(plan, collab)
    runs = [planner.evaluation(method, seed) for method in collab.methods for seed in collab.seeds]
    plan.add_tables("collab", "tabulate_collab", runs)
    if planner.has_code:
        plan.hold_back(("run_sessions", "run_sessions_by_url"), until=[planner.code_tasks()])
    if not collab.judge.url:
        plan.pack("judge_sessions", "judge_pack")
