"""Settings of the GRPO loop."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from snakelm.runtime.settings import INCIDENTAL, Section, Share
from snakelm.train.settings import Optimiser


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
    steps: PositiveInt = 100
    """Training steps. Raising it continues a finished run."""
    validate_every: PositiveInt = 10
    """Steps between validations; there is also one before the first and after the last."""
    validation_episodes: PositiveInt = 256
    """Goals per validation."""
    test_episodes: Annotated[int, INCIDENTAL] = Field(default=500, ge=0)
    """Test goals played by the checkpoint that validated best."""
    validation_temperature: NonNegativeFloat = 0.5
    """Sampling temperature in validation and test."""
    save_every: Annotated[PositiveInt, INCIDENTAL] = 100
    """Steps between checkpoints, besides those of `checkpoint_minutes`."""
    early_stops: bool = True
    """Stop on RAGEN's three signs of collapse."""
    shuffle_rewards: bool = False
    """A control: shuffle returns within each group, so that nothing can be learnt."""


class TrainingRun(Schedule):
    max_reply_tokens: PositiveInt
    filter_name: str
    filter: GroupFilter
    seed: int
