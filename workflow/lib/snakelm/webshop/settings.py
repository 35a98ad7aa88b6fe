"""Settings of the webshop study, and of each of its stages."""

from typing import Any, Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, field_validator, model_validator

from snakelm.rl.settings import PRESETS, GroupFilter, Schedule, TrainingRun
from snakelm.runtime.settings import Section, Seed, Share, Source, Sweep
from snakelm.train.settings import Sft

MIRROR = "hf://datasets/HongbangYuan/webshop@0129d4a81dbdb827e76afd20a1e2c38b61098613"
PROMPT_FIELDS = {
    "system": {"max_turns"},
    "turn": {"feedback", "turn", "turns_left", "observation", "actions"},
    "warning": set(),
}


class Catalogue(Section):
    split: Literal["goal", "product"] = "goal"
    """By goal is RAGEN's split; by product, no held-out product is trained on."""
    test_goals: PositiveInt = 500
    """Goals held out for the test split."""
    validation_goals: PositiveInt = 1000
    """Goals held out for the validation split."""
    price_seed: Seed = 0
    """Seeds the prices drawn from ranges, and the price caps."""


class Episodes(Section):
    max_turns: PositiveInt = 9
    """Replies per episode."""
    max_reply_tokens: PositiveInt = 400
    """New tokens per reply."""
    context: PositiveInt = 15_000
    """Past this many tokens the oldest turns are dropped, whole."""
    format_penalty: NonNegativeFloat = 0.1
    """Taken off the return for each reply that holds no action."""
    success_rule: Literal["corrected", "ragen", "exact"] = "corrected"
    """The option rule that is rewarded. All three are reported."""

    @model_validator(mode="after")
    def _room_for_a_reply(self) -> Self:
        if self.context <= self.max_reply_tokens:
            raise ValueError("context must be larger than max_reply_tokens")
        return self


class WarmStart(Sft):
    demonstrations: PositiveInt = 1000
    """Episodes of a scripted shopper on training goals."""
    mistake_rate: Share = 0.0
    """Chance that the scripted shopper buys instead of choosing the next option."""


class Webshop(Schedule, Episodes, Catalogue):
    model: Source = "hf://Qwen/Qwen2.5-3B-Instruct"
    """The starting policy."""
    products: Source = f"{MIRROR}/items_shuffle_1000.json"
    """WebShop's product file, plain or gzipped."""
    attributes: Source = f"{MIRROR}/items_ins_v2_1000.json"
    """WebShop's attribute file, which also holds the synthetic instructions."""
    human_goals: Source | None = None
    """WebShop's `items_human_ins.json`, to use its goals in place of synthetic ones."""
    filters: Sweep[str] = list(PRESETS)
    """Presets, names from `custom_filters`, or `all` for the four presets."""
    custom_filters: dict[str, GroupFilter] = {}
    """Name -> filter."""
    seeds: Sweep[Seed] = [0]
    """One run per filter and seed."""
    warm_start: WarmStart | None = None
    """SFT before GRPO, once per seed."""
    prompts: Source | None = None
    """A folder of prompt files that replace those in `config/prompts/webshop/`."""

    @field_validator("filters", mode="before")
    @classmethod
    def _all_presets(cls, given: Any) -> Any:
        return list(PRESETS) if given in ("all", ["all"]) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.custom_filters.keys() & PRESETS.keys():
            raise ValueError(f"custom_filters.{name} has the name of a preset")
        known = [*PRESETS, *self.custom_filters]
        for name in self.filters:
            if name not in known:
                raise ValueError(f"unknown filter {name} in `filters`; allowed: {', '.join(known)}")
        if self.validation_episodes > self.validation_goals:
            raise ValueError("validation_episodes is above validation_goals")
        if self.test_episodes > self.test_goals:
            raise ValueError("test_episodes is above test_goals")
        return self


class WarmStartRun(Episodes):
    warm_start: WarmStart
    prompts: dict[str, str]
    seed: int


class ShopRun(TrainingRun, Episodes):
    model_name: str
    prompts: dict[str, str]


class TestRun(Episodes):
    test_episodes: int
    validation_temperature: float
    prompts: dict[str, str]
    seed: int
