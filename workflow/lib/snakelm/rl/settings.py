"""Settings of the GRPO loop, of a study of such runs, and of a user's environment."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from snakelm.runtime.settings import (
    ADDED,
    INCIDENTAL,
    Section,
    Seed,
    Share,
    Source,
    Sweep,
    as_list,
    explain,
    merge,
)
from snakelm.train.settings import Lora, Optimiser

DEFAULT_VARIANT = "default"
# Of a user's environment. No split has a million cases but the last, so none overlap.
FIRST_SEEDS = {"test": 0, "validation": 1_000_000, "train": 2_000_000}


class Grpo(Optimiser):
    learning_rate: PositiveFloat = 1e-6
    """Constant after the warm-up."""
    groups: PositiveInt = 16
    """Prompts or goals per step."""
    group_size: PositiveInt = 8
    """Episodes per group."""
    mini_batch: PositiveInt = 32
    """Episodes per optimiser update."""
    temperature: PositiveFloat = 1.0
    """Sampling temperature in training."""
    clip_low: Share = 0.2
    """The probability ratio is clipped from below at 1 - this."""
    clip_high: NonNegativeFloat = 0.28
    """The probability ratio is clipped from above at 1 + this."""
    dual_clip: float = Field(default=3.0, gt=1)
    """Caps a token's loss at this multiple of a negative advantage."""
    entropy_bonus: NonNegativeFloat = 0.001
    """Weight of the full-vocabulary entropy."""
    kl_weight: NonNegativeFloat = 0.0
    """Weight of the KL term to the starting model. At 0 that model is not loaded."""
    divide_by_std: bool = True
    """Divide advantages by their group's standard deviation."""
    filter_loss_scaling: Literal["none", "linear", "sqrt"] = "none"
    """Multiply advantages by 1, by the kept share of groups, or by its square root."""
    credit: Annotated[Literal["episode", "gigpo", "graph"], ADDED] = "episode"
    """What a turn's advantage adds to its episode's: nothing, or a comparison within its state."""
    credit_weight: Annotated[NonNegativeFloat, ADDED] = 1.0
    """Weight of the turn's own advantage."""
    discount: Annotated[Share, ADDED] = 0.95
    """For `gigpo`: what a reward is worth one turn earlier."""
    graph_decay: Annotated[float, ADDED] = Field(default=0.2, gt=0, lt=1)
    """For `graph`: what a state is worth one turn further from a success."""
    lora: Annotated[Lora | None, ADDED] = None
    """Train adapters, and leave the model's own weights as they are."""


class GroupFilter(Section):
    strategy: Literal["top_p", "top_k", "top_k_abs", "min_p"]
    """How many of the ranked groups are kept."""
    value: PositiveFloat
    """The strategy's share or count."""
    type: Literal["largest", "smallest"] = "largest"
    """Which end of the ranking is kept."""
    metric: Literal[
        "reward_variance", "reward", "reward_sum", "length", "entropy", "entropy_variance"
    ] = "reward_variance"
    """A group's score. The two `variance` metrics are standard deviations, as in RAGEN."""
    include_zero: bool = True
    """Whether groups that score zero are candidates."""
    prob_mode: Literal["linear", "softmax"] = "linear"
    """How `top_p` turns scores into weights."""
    eps: NonNegativeFloat = 0.01
    """Slack in the linear `top_p` threshold."""

    @model_validator(mode="after")
    def _can_keep_something(self) -> Self:
        linear = self.strategy == "top_p" and self.prob_mode == "linear" and self.value < 1
        if linear and self.type == "smallest" and self.include_zero:
            raise ValueError(
                "`smallest` with linear `top_p` keeps nothing whenever a group scores zero; "
                "set include_zero: false or prob_mode: softmax"
            )
        return self


PRESETS = {
    "topk25": GroupFilter(strategy="top_k", value=0.25),
    "topp09": GroupFilter(strategy="top_p", value=0.9),
    "topp095": GroupFilter(strategy="top_p", value=0.95),
    "nofilter": GroupFilter(strategy="top_p", value=1.0),
}


class Schedule(Grpo):
    steps: NonNegativeInt = 100
    """Training steps. Raising it continues a finished run; 0 only evaluates."""
    refill_groups: Annotated[NonNegativeInt, ADDED] = 0
    """The most further groups that a step plays, in place of those whose returns are all equal."""
    validate_every: PositiveInt = 10
    """Steps between validations; there is also one before the first and after the last."""
    validation_episodes: int = Field(default=256, gt=0, le=FIRST_SEEDS["validation"])
    """Goals per validation."""
    test_episodes: Annotated[int, INCIDENTAL] = Field(
        default=500, ge=0, le=FIRST_SEEDS["validation"]
    )
    """Test goals played by the checkpoint that validated best."""
    validation_temperature: NonNegativeFloat = 0.5
    """Sampling temperature in validation and test."""
    save_every: Annotated[PositiveInt, INCIDENTAL] = 100
    """Steps between checkpoints, besides those of `checkpoint_minutes`."""
    early_stops: bool = True
    """Stop on RAGEN's three signs of collapse."""
    shuffle_rewards: bool = False
    """A control: shuffle returns within each group, so that nothing can be learnt."""

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.shuffle_rewards and self.credit != "episode":
            raise ValueError("shuffle_rewards needs `credit: episode`, or turns would still teach")
        if self.refill_groups and self.group_size == 1:
            raise ValueError("refill_groups needs a group_size above 1")
        return self


class Conversation(Section):
    max_turns: PositiveInt = 9
    """Replies per episode."""
    max_reply_tokens: PositiveInt = 400
    """New tokens per reply."""
    context: PositiveInt = 15_000
    """Past this many tokens the oldest turns are dropped, whole."""

    @model_validator(mode="after")
    def _room_for_a_reply(self) -> Self:
        if self.context <= self.max_reply_tokens:
            raise ValueError("context must be larger than max_reply_tokens")
        return self


class Study(Schedule, Conversation):
    model: Source = "hf://Qwen/Qwen2.5-3B-Instruct"
    """The starting policy."""
    filters: Sweep[str] = list(PRESETS)
    """Presets, names from `custom_filters`, or `all` for the four presets."""
    custom_filters: dict[str, GroupFilter] = {}
    """Name -> filter."""
    seeds: Sweep[Seed] = [0]
    """One run per variant, filter and seed."""
    variants: dict[str, Annotated[dict[str, Any], BeforeValidator(lambda own: own or {})]] = {}
    """Name -> any keys of this section but `seeds`, which are laid over it."""

    @field_validator("filters", mode="before")
    @classmethod
    def _all_presets(cls, given: Any) -> Any:
        return list(PRESETS) if given in ("all", ["all"]) else given

    @model_validator(mode="after")
    def _known_filters_and_variants(self) -> Self:
        for name in self.custom_filters.keys() & PRESETS.keys():
            raise ValueError(f"custom_filters.{name} has the name of a preset")
        known = [*PRESETS, *self.custom_filters]
        for name in self.filters:
            if name not in known:
                raise ValueError(f"unknown filter {name} in `filters`; allowed: {', '.join(known)}")
        self.with_variants()
        return self

    def with_variants(self) -> dict[str, Self]:
        """Each variant's name -> this section as that variant has it."""
        base, laid = self.model_dump(exclude_unset=True, exclude={"variants"}), {}
        for name, changes in self.variants.items():
            for key in changes.keys() & {"seeds", "variants"}:
                raise ValueError(f"variants.{name}: `{key}` is the same for all variants")
            try:
                laid[name] = self.model_validate(merge(base, changes))
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(
                    explain(first | {"loc": ("variants", name, *first["loc"])})
                ) from None
        return laid or {DEFAULT_VARIANT: self}


class TrainingRun(Schedule, Conversation):
    filter_name: str
    filter: GroupFilter
    seed: int


class TestRun(Conversation):
    test_episodes: int
    validation_temperature: float
    seed: int


class PolicyCheck(Section):
    context: int
    engine: str


class OwnEnvironment(Conversation):
    environment: str
    """`FILE.py:CLASS`, a class with Gymnasium's `reset` and `step`, on text."""
    environment_options: dict[str, Any] = {}
    """Keyword arguments for making an instance."""
    call_seconds: Annotated[PositiveFloat, INCIDENTAL] = 300
    """An episode fails if one call of the environment takes longer."""

    @field_validator("environment")
    @classmethod
    def _file_and_class(cls, given: str) -> str:
        if not re.fullmatch(r".+\.py:\w+", given):
            raise ValueError(f"must be of the form FILE.py:CLASS, not {given}")
        return given

    @property
    def class_name(self) -> str:
        return self.environment.rpartition(":")[2]


class Rl(Study, OwnEnvironment):
    filters: Sweep[str] = ["nofilter"]
    """Presets, names from `custom_filters`, or `all` for the four presets."""
    environment_files: Annotated[list[Source], BeforeValidator(as_list)] = []
    """Data that the environment reads. A change of these files or folders makes its runs stale."""


class EnvironmentCheck(OwnEnvironment):
    engine: str


class AgentRun(TrainingRun, OwnEnvironment):
    pass


class AgentTest(TestRun, OwnEnvironment):
    pass
