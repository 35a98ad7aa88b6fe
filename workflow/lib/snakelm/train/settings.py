"""Settings of the shared trainer."""

from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from snakelm.runtime.settings import Section, Share


class Optimiser(Section):
    """AdamW."""

    weight_decay: NonNegativeFloat = 0.01
    """Not applied to biases and normalisation weights."""
    betas: tuple[Share, Share] = (0.9, 0.999)
    """AdamW's two decay rates."""
    epsilon: PositiveFloat = 1e-8
    """AdamW's epsilon."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are clipped to this norm."""
    warmup_steps: NonNegativeInt = 0
    """Updates over which the learning rate rises from zero."""


class Lora(Section):
    rank: PositiveInt = 32
    """Of the adapter on each linear layer."""
    alpha: PositiveInt = 32
    """An adapter is scaled by this over the rank."""


class Sft(Optimiser):
    learning_rate: PositiveFloat = 1e-6
    """Peak learning rate; it decays linearly to zero."""
    batch_size: PositiveInt = 64
    """Examples per update."""
    epochs: PositiveInt = 4
    """Passes over the examples."""
