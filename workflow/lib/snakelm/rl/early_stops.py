"""RAGEN's three signs that a run has collapsed, as functions of its history."""

from collections.abc import Sequence
from statistics import fmean

PATIENCE = 5
WINDOW = 10


def variance_collapsed(spreads: Sequence[float]) -> bool:
    """`spreads` has the mean group deviation of each step that kept a group."""
    return len(spreads) >= 2 * WINDOW and max(spreads[-WINDOW:]) < 0.1 * fmean(spreads[:WINDOW])


def stop_reason(
    empty_steps: int, spreads: Sequence[float], successes: Sequence[float]
) -> str | None:
    """`successes` has each validation's rate, from the one before training on."""
    if empty_steps >= PATIENCE:
        return "empty_filtered_steps"
    if variance_collapsed(spreads):
        return "reward_variance_collapse"
    if len(successes) > PATIENCE and max(successes[-PATIENCE:]) < 0.01:
        return "low_validation_success"
    return None
