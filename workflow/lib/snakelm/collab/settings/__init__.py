"""Settings of the collab study, and of each of its stages."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from snakelm.collab.settings.roles import MODEL_KEYS, ROLES, Agent, Extractor, Judge, Role
from snakelm.rl.settings import Grpo
from snakelm.runtime.settings import INCIDENTAL, Section, Seed, Share, Source, Sweep, merge
from snakelm.train.settings import Sft

DATASETS = {
    "math-hard": "hf://datasets/lighteval/MATH-Hard/test",
    "math-500": "hf://datasets/HuggingFaceH4/MATH-500/test.jsonl",
    "bigcodebench": "hf://datasets/bigcode/bigcodebench/data/v0.1.4-00000-of-00001.parquet",
    "logiqa": "hf://datasets/hails/agieval-logiqa-en/data/test-00000-of-00001.parquet",
    "mmlu": "hf://datasets/cais/mmlu/all/test-00000-of-00001.parquet",
    "medqa": "hf://datasets/GBaker/MedQA-USMLE-4-options/phrases_no_exclude_test.jsonl",
}
TALK_PROMPTS: dict[str, set[str]] = {
    "greeting": set(),
    "user": {"persona", "preferences", "task", "problem"},
    "user_math": set(),
    "user_code": set(),
    "user_choice": set(),
    "user_open": set(),
    "user_turn": {"draft"},
    "agent": set(),
}
MEMORY_PROMPTS: dict[str, set[str]] = {
    "agent_notes": {"notes"},
    "agent_history": {"transcripts"},
    "select_notes": set(),
    "reminder": {"notes"},
    "reflect": {"notes"},
    "extract": {"message"},
    "task_query": {"task_type", "message"},
    "rerank": {"query", "note"},
}
PROMPT_FIELDS = (
    TALK_PROMPTS
    | MEMORY_PROMPTS
    | {
        "judge_answer": {"problem", "reference", "draft"},
        "judge_extract": {"problem", "draft"},
        "judge_notes": {"corrections", "reference", "candidate"},
    }
)
_REFLECTING = ("agent_notes", "select_notes", "reminder", "reflect")
_RETRIEVING = ("agent_notes", "reminder", "extract", "task_query", "rerank")
# Method -> the prompts that it uses beside TALK_PROMPTS, which also say what else it needs.
METHODS = {
    "vanilla": (),
    "contextual": ("agent_history",),
    "all_memory": ("agent_notes", "reminder", "extract"),
    "reflection": _REFLECTING,
    "reflection_grpo": _REFLECTING,
    "rag": _RETRIEVING,
    "rag_vector": _RETRIEVING,
    "oracle": ("agent_notes",),
}


class Ranking(Section):
    candidates: PositiveInt = 64
    """Notes that are reranked, of those nearest to the query."""
    injected: PositiveInt = 3
    """Retrieved notes that the agent gets."""
    global_notes: int = Field(default=10, ge=0)
    """Notes that always apply, which the agent always gets."""
    dimensions: PositiveInt = 256
    """Size of the user vector."""
    long_weight: NonNegativeFloat = 2.0
    """Weight of the vector that lasts across sessions."""
    short_weight: NonNegativeFloat = 5.0
    """Weight of the vector of this session."""


class Retrieval(Ranking):
    embedder: Source = "hf://Qwen/Qwen3-Embedding-8B"
    """A sentence-transformers model."""
    reranker: Source = "hf://Qwen/Qwen3-Reranker-8B"
    """A cross-encoder, or a chat model that answers yes or no."""
    projection_corpus: Source | None = None
    """A text file of notes, one a line, to fit the PCA on. Unset: the profile generator's rules."""


class Serving(Section):
    context: PositiveInt = 8192
    """Tokens per request, prompt and reply together."""
    max_field_chars: PositiveInt | None = None
    """Cap on each text field of a JSON reply, for models too small to end one."""
    max_spend: Annotated[NonNegativeFloat | None, INCIDENTAL] = None
    """The most that all runs in `results` together may cost, by the roles' `price`."""


class Conversation(Serving):
    max_turns: PositiveInt = 15
    """User turns per session."""
    closing_draft: bool = False
    """At the turn limit, let the user update the draft from the agent's last reply."""


class Remembering(Section):
    memory_scope: Literal["across", "per_dataset"] = "across"
    """Whether notes carry over from one dataset to the next."""
    select_notes: bool = True
    """Before each reply, have the agent pick the notes that apply."""


class Sample(Section):
    n_profiles: PositiveInt = 200
    """Simulated users."""
    n_sessions: PositiveInt = 30
    """Sessions per user and dataset."""
    rules_per_profile: int = Field(default=43, ge=1, le=48)
    """Preferences of a generated profile."""
    order: Literal["interleaved", "blocks"] = "interleaved"
    """Datasets take turns, or follow one another."""


class ReflectionGrpo(Grpo):
    steps: PositiveInt = 200
    """Training steps."""
    groups: PositiveInt = 64
    """Prompts per step."""
    mini_batch: PositiveInt = 512
    """Samples per optimiser update."""
    clip_high: NonNegativeFloat = 0.2
    """The probability ratio is clipped from above at 1 + this."""
    entropy_bonus: NonNegativeFloat = 0.0
    """Weight of the full-vocabulary entropy."""
    kl_weight: NonNegativeFloat = 0.003
    """Weight of the KL term to the SFT model. At 0 that model is not loaded."""
    max_reply_tokens: PositiveInt = 1024
    """New tokens per sample."""


class ReflectionTraining(Section):
    n_profiles: PositiveInt = 100
    """Users after the evaluation's, in the same file."""
    n_sessions: PositiveInt = 20
    """Problems per dataset, after the evaluation's."""
    held_out: Share = 0.1
    """Share of these users kept out of training, to measure the reward on."""
    sft: Sft = Sft()
    grpo: ReflectionGrpo = ReflectionGrpo()


class Sandbox(Section):
    python: str | None = None
    """The interpreter that has the tasks' libraries, as `snakelm bigcodebench` makes it.
    Unset: the workflow's own."""
    seconds: PositiveFloat = 240
    """Time limit of one program's tests."""
    memory_gb: PositiveFloat = 30
    """Limit on each process's address space, and on the memory of all together."""
    processes: PositiveInt = 256
    """Limit on processes and threads."""


class Collab(Conversation, Remembering, Sample):
    methods: Sweep[str] = ["reflection_grpo"]
    """One evaluation per method and seed."""
    custom_methods: dict[str, Annotated[str, Field(pattern=r"^.+\.py:\w+$")]] = {}
    """Method name -> `FILE.py:CLASS`, a subclass of `snakelm.collab.memory.Memory`."""
    datasets: Sweep[str] = ["math-hard", "math-500", "bigcodebench"]
    """Built-in names, or names from `sources`."""
    sources: dict[str, Source] = {}
    """Dataset name -> file or folder, for a built-in dataset or for your own."""
    profiles: Source | None = None
    """A file of profiles. Unset: generated conditional profiles."""
    seeds: Sweep[Seed] = [0]
    """Seeds every model call, and the reflection model's training."""
    model: Source = "hf://meta-llama/Llama-3.1-8B-Instruct"
    """The model of each role that names none."""
    user: Role = Role()
    agent: Agent = Agent()
    agents: dict[str, Agent] = {}
    """Name -> a model, or keys to lay over `agent`. Each runs for every method and seed."""
    reflection: Role = Role()
    extractor: Extractor = Extractor()
    teacher: Role = Role()
    judge: Judge = Judge()
    reflection_checkpoint: Source | None = None
    """A trained model for `reflection_grpo`. Unset: the workflow trains one."""
    training: ReflectionTraining = ReflectionTraining()
    retrieval: Retrieval = Retrieval()
    sandbox: Sandbox = Sandbox()
    math_seconds: PositiveFloat = 20
    """Time limit of one symbolic comparison; past it, the draft counts as ungraded."""
    audit_share: Share = 0.02
    """Share of rule-graded drafts that the judge grades too, to measure their agreement."""
    prompts: Source | None = None
    """A folder of prompt files that replace those in `config/prompts/collab/`."""

    @model_validator(mode="before")
    @classmethod
    def _agents_over_the_agent(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("agents"), dict)):
            return given
        agents = {}
        for name, one in given["agents"].items():
            own = {"model": one} if isinstance(one, str) else one or {}
            # A key is never passed on to another server.
            unkeyed = {"api_key_env": None} if isinstance(own, dict) and "url" in own else {}
            agents[name] = merge(merge(given.get("agent") or {}, unkeyed), own)
        return given | {"agents": agents}

    def reflection_of(self, agent: Agent) -> Role:
        """With `agents`, it follows each of them, unless it names a model."""
        if not self.agents or self.reflection.model:
            return self.reflection
        room = {"max_tokens": max(agent.max_tokens, self.reflection.max_tokens)}
        own = self.reflection.model_dump(exclude_unset=True)
        return Role.model_validate(agent.model_dump(include=MODEL_KEYS) | room | own)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.custom_methods.keys() & {*METHODS, "teacher"}:
            raise ValueError(f"custom_methods.{name} has the name of a built-in method")
        known = [*METHODS, *self.custom_methods]
        for name in self.methods:
            if name not in known:
                raise ValueError(f"unknown method {name} in `methods`; allowed: {', '.join(known)}")
        trains = "reflection_grpo" in self.methods and not self.reflection_checkpoint
        if trains and self.reflection.url:
            raise ValueError("reflection_grpo trains the reflection model, so that takes no `url`")
        known = list(DATASETS | self.sources)
        for name in self.datasets:
            if name not in known:
                allowed = f"{', '.join(known)}, or a name that `sources` gives a file"
                raise ValueError(f"unknown dataset {name} in `datasets`; allowed: {allowed}")
        roles = {name: getattr(self, name) for name in ROLES}
        roles |= {f"agents.{name}": agent for name, agent in self.agents.items()}
        for name, role in roles.items():
            if role.room_to_reply >= self.context:
                raise ValueError(f"{name}.max_tokens leaves no room for a prompt in `context`")
        if self.max_spend is not None and not any(role.price for role in roles.values()):
            raise ValueError("max_spend needs a `price` on each role that is paid for")
        if trains and self.training.grpo.max_reply_tokens >= self.context:
            raise ValueError("training.grpo.max_reply_tokens leaves no room for a prompt")
        return self


class SampleRun(Sample):
    datasets: list[str]


class Cast(Serving):
    """Roles as a stage gets them: without a `url`, `model` names one of the stage's inputs."""

    roles: dict[str, Role]
    prompts: dict[str, str]
    seed: int


class SessionsRun(Cast, Conversation, Remembering):
    method: str
    custom_class: str | None = None
    ranking: Ranking | None = None


class CodeCheckRun(Section):
    sandbox: Sandbox
    # A digest of what is installed for the tests.
    libraries: str | None


class GradeRun(Section):
    libraries: str | None
    sandbox: Sandbox | None
    math_seconds: float
    tokenizer: str


class JudgeRun(Cast):
    math_seconds: float
    audit_share: float


class ReflectionSftRun(Section):
    sft: Sft
    held_out: float
    context: int
    seed: int


class ReflectionGrpoRun(Cast):
    grpo: ReflectionGrpo
    held_out: float
