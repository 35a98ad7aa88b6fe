"""Settings of the webshop study, and of each of its stages."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from snakelm.rl.settings import Conversation, Study, TestRun, TrainingRun
from snakelm.runtime.settings import Section, Seed, Share, Source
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


class Episodes(Conversation):
    format_penalty: NonNegativeFloat = 0.1
    """Taken off the return for each reply that holds no action."""
    success_rule: Literal["corrected", "ragen", "exact"] = "corrected"
    """The option rule that is rewarded. All three are reported."""


class WarmStart(Sft):
    demonstrations: PositiveInt = 1000
    """Episodes of a scripted shopper on training goals."""
    mistake_rate: Share = 0.0
    """Chance that the scripted shopper buys instead of choosing the next option."""


class Webshop(Study, Episodes, Catalogue):
    products: Source = f"{MIRROR}/items_shuffle_1000.json"
    """WebShop's product file, plain or gzipped."""
    attributes: Source = f"{MIRROR}/items_ins_v2_1000.json"
    """WebShop's attribute file, which also holds the synthetic instructions."""
    human_goals: Source | None = None
    """WebShop's `items_human_ins.json`, to use its goals in place of synthetic ones."""
    warm_start: WarmStart | None = None
    """SFT before GRPO, once per seed."""
    prompts: Source | None = None
    """A folder of prompt files that replace those in `config/prompts/webshop/`."""

    @model_validator(mode="after")
    def _enough_goals(self) -> Self:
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


class ShopTest(TestRun, Episodes):
    prompts: dict[str, str]
