"""What the config says of each collab rule's job. A method takes its rule's wildcards."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from snakelm.collab.cast import TRAINED, Player, cast_of, gpus_of, player
from snakelm.collab.settings import (
    DATASETS,
    MEMORY_PROMPTS,
    METHODS,
    PROMPT_FIELDS,
    TALK_PROMPTS,
    CodeCheckRun,
    Collab,
    GradeRun,
    JudgeRun,
    Ranking,
    ReflectionGrpoRun,
    ReflectionSftRun,
    SampleRun,
    SessionsRun,
)
from snakelm.collab.settings.roles import DEFAULT_AGENT, ROLES, Role
from snakelm.errors import SnakelmError
from snakelm.runtime.digests import fingerprint
from snakelm.runtime.files import open_text
from snakelm.runtime.prompts import read_prompts
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import Listing, by_path_name, pick
from snakelm.runtime.sources import Source, local_path


def _holds_code(name: str, source: Source) -> bool:
    if name == "bigcodebench" or not source.is_outside or ".json" not in Path(source.path).name:
        return name == "bigcodebench"
    with open_text(Path(source.path)) as stream:
        return '"instruct_prompt"' in stream.read(1 << 16)


class CollabRecipes:
    def __init__(self, collab: Collab, setup: Setup) -> None:
        self.collab, self._sources = collab, setup.sources
        self._player = partial(player, collab, setup)
        self._all_prompts = read_prompts("collab", collab.prompts, PROMPT_FIELDS)
        self.methods = by_path_name("collab.methods", collab.methods)
        self._agents = collab.agents or {DEFAULT_AGENT: collab.agent}
        self.agents = by_path_name("collab.agents", self._agents)
        self.trains = "reflection_grpo" in collab.methods and not collab.reflection_checkpoint
        files = DATASETS | collab.sources
        self._datasets = {
            name: self._sources.of(f"collab.sources.{name}", files[name])
            for name in collab.datasets
        }
        self.has_code = any(_holds_code(*dataset) for dataset in self._datasets.items())

    def _prompts(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self._all_prompts[name] for name in names}

    def draw_sample(self, sample: str) -> Run:
        collab = self.collab
        files = {f"dataset:{name}": source for name, source in self._datasets.items()}
        if collab.profiles:
            files["profiles"] = self._sources.of("collab.profiles", collab.profiles)
        sized = collab.training if sample == "training" else collab
        sizes = {"n_profiles": sized.n_profiles, "n_sessions": sized.n_sessions}
        return Run(sample, pick(SampleRun, collab, **sizes), files)

    @cached_property
    def _libraries(self) -> str | None:
        """Installing a library for the tests must make code grades stale."""
        if not (self.has_code and (python := self.collab.sandbox.python)):
            return None
        installed = Path(python).expanduser().parent.parent.glob("lib/*/site-packages/*.dist-info")
        return fingerprint(sorted(path.name for path in installed))

    def check_code_tasks(self) -> Run:
        return Run("evaluation", pick(CodeCheckRun, self.collab, libraries=self._libraries))

    def _reflector(self) -> Player:
        collab, given = self.collab, self.collab.reflection_checkpoint
        role = pick(Role, collab.reflection, url=None, api_key_env=None)
        if not given:
            return Player(role, TRAINED)
        model = self._sources.model("collab.reflection_checkpoint", given)
        stock = self._player("reflection").model
        if stock and stock.identity == model.identity:
            raise SnakelmError(
                "collab.reflection_checkpoint: is the stock model; name a trained one, "
                "or leave it unset to have one trained"
            )
        return Player(role, "given-reflector", model)

    @cached_property
    def _plain_agent(self) -> str | None:
        """The first agent that changes nothing keeps the runs made without `agents`."""
        usual = self.collab.agent.model_dump()
        return next((name for name, own in self._agents.items() if own.model_dump() == usual), None)

    def _label(self, agent: str, method: str, seed: str) -> str:
        is_plain = method == "teacher" or self.agents[agent] == self._plain_agent
        ending = "" if is_plain else f"-{agent}"
        return f"{self.methods.get(method, method)}-seed{seed}{ending}"

    def _stand_ins(self, agent: str, method: str) -> dict[str, Player]:
        """The players that `method` has in place of the usual ones."""
        if method == "teacher":
            teacher = self._player("teacher")
            sampling = self.collab.agent.model_dump(include={"temperature", "top_p", "max_tokens"})
            acting = replace(teacher, role=teacher.role.model_copy(update=sampling))
            return {"agent": acting, "reflection": teacher}
        own = self._agents[name := self.agents[agent]]
        players = {"agent": self._player(f"agents.{name}" if self.collab.agents else "agent", own)}
        if method == "reflection_grpo":
            return players | {"reflection": self._reflector()}
        if "reflect" in METHODS.get(method, ("reflect",)):
            players["reflection"] = self._player("reflection", self.collab.reflection_of(own))
        return players

    def _retrieval(self, method: str) -> dict[str, Source]:
        settings, key = self.collab.retrieval, "collab.retrieval"
        sources = {
            name: self._sources.model(f"{key}.{name}", getattr(settings, name))
            for name in ("embedder", "reranker")
        }
        if method == "rag_vector" and (corpus := settings.projection_corpus):
            sources["corpus"] = self._sources.of(f"{key}.projection_corpus", corpus)
        return sources

    def run_sessions(self, agent: str, method: str, seed: str) -> Run:
        label = self._label(agent, method, seed)
        collab, method = self.collab, self.methods.get(method, method)
        own = collab.custom_methods.get(method)
        uses = tuple(MEMORY_PROMPTS) if own else METHODS.get(method, ("reflect",))
        fields: dict[str, Any] = {"method": method, "seed": seed}
        sources: dict[str, Source] = {}
        if own:
            file, fields["custom_class"] = own.rsplit(":", 1)
            path = local_path(f"collab.custom_methods.{method}", file)
            sources["method"] = self._sources.local(path)
        elif "rerank" in uses:
            sources, fields["ranking"] = self._retrieval(method), pick(Ranking, collab.retrieval)
        # A setting that a method does not read must not make it stale.
        if "select_notes" not in uses:
            fields["select_notes"] = False
        if method in ("vanilla", "oracle", "teacher"):
            fields["memory_scope"] = "across"
        needed = {"user": True, "agent": True, "reflection": "reflect" in uses}
        needed["extractor"], stand_ins = "extract" in uses, self._stand_ins(agent, method)
        roles, models = cast_of(
            {name: stand_ins.get(name) or self._player(name) for name in needed if needed[name]}
        )
        prompts, retrieves = self._prompts([*TALK_PROMPTS, *uses]), "ranking" in fields
        return Run(
            label,
            pick(SessionsRun, collab, roles=roles, prompts=prompts, **fields),
            sources | models,
            on_device=retrieves,
            uses_engine=gpus_of(roles) > 0,
            project="collab",
            title=f"exp_{label}",
            least_gpus=gpus_of(roles) + retrieves,
        )

    def is_by_url(self, agent: str, method: str) -> bool:
        """Whether all of the method's models are served by others, so that it takes no GPU."""
        return not self.run_sessions(agent, method, "0").least_gpus

    def fit_reflector(self, seed: str) -> Run:
        stock = self._player("reflection").model
        assert stock
        return Run(
            f"seed{seed}",
            pick(ReflectionSftRun, self.collab.training, context=self.collab.context, seed=seed),
            {"start": stock},
            on_device=True,
            project="collab",
            title=f"reflection-sft-seed{seed}",
        )

    def reinforce_reflector(self, seed: str) -> Run:
        roles, models = cast_of({"judge": self._player("judge")})
        fields = {"grpo": self.collab.training.grpo, "held_out": self.collab.training.held_out}
        prompts = self._prompts(["judge_notes"])
        return Run(
            f"seed{seed}",
            pick(ReflectionGrpoRun, self.collab, roles=roles, prompts=prompts, seed=seed, **fields),
            models,
            uses_engine=True,
            project="collab",
            title=f"reflection-grpo-seed{seed}",
            least_gpus=gpus_of(roles),
        )

    def grade_sessions(self, agent: str, method: str, seed: str) -> Run:
        user = self._player("user")
        settings = pick(
            GradeRun,
            self.collab,
            sandbox=self.collab.sandbox if self.has_code else None,
            libraries=self._libraries,
            tokenizer=user.name if user.model else "words",
        )
        sources = {"tokenizer": user.model} if user.model else {}
        return Run(self._label(agent, method, seed), settings, sources)

    def judge_sessions(self, agent: str, method: str, seed: str) -> Run:
        roles, models = cast_of({"judge": self._player("judge")})
        label = self._label(agent, method, seed)
        prompts = self._prompts(["judge_answer", "judge_extract"])
        return Run(
            label,
            pick(JudgeRun, self.collab, roles=roles, prompts=prompts, seed=seed),
            models,
            uses_engine=bool(models),
            project="collab",
            title=f"grades_{label}",
            least_gpus=gpus_of(roles),
        )

    def tabulate_collab(self) -> Run:
        collab, prices = self.collab, {}
        for name, own in self._agents.items():
            roles = {role: getattr(collab, role) for role in ROLES}
            roles |= {"agent": own, "reflection": collab.reflection_of(own)}
            prices[name] = {
                role: one.price.model_dump() for role, one in roles.items() if one.price
            }
        runs: dict[str, Any] = {
            "methods": list(self.methods),
            "seeds": collab.seeds,
            "prices": prices,
        }
        runs["agents"] = list(self._agents)
        return Run("collab", Listing(runs=runs), stored=False)
