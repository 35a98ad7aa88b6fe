"""95% intervals and tests for a mean that two things make uncertain: the seeds, and the units.

A unit is what a run is scored on: a test row, a profile or a goal. Each of the two gets Student's
interval, and their half-widths are added in quadrature. That never covers too little, however few
the seeds; with one seed, only the units count.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

ALPHA = 0.05
TIE = 1e-9
Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    units: int
    # The standard error and the degrees of freedom that the seeds give, and the units.
    errors: tuple[tuple[float, int], ...]

    @classmethod
    def of(cls, by_unit: Any, by_seed: Any, step: float = 0.0) -> Self:
        """`by_unit` has a mean over seeds for each unit, and `by_seed` the reverse.

        `step` is how far one outcome can move a unit. Two units that far off are imagined, so
        that a few which happen to agree do not look like certainty.
        """
        units, seeds = (pd.Series(side, dtype=float).dropna() for side in (by_unit, by_seed))
        errors = tuple(
            (float(np.sqrt((side.var() + extra / (len(side) - 1)) / len(side))), len(side) - 1)
            for side, extra in ((units, 2 * step**2), (seeds, 0))
            if len(side) > 1 and len(units) > 1
        )
        return cls(float(units.mean()), len(units), errors)

    def _half_width(self, alpha: float = ALPHA) -> float:
        halves = [error * stats.t.isf(alpha / 2, freedom) for error, freedom in self.errors]
        return float(np.hypot.reduce(halves, initial=0))

    def interval(self, lowest: float = -np.inf, highest: float = np.inf) -> Interval:
        """NaN where nothing is known of the spread."""
        half = self._half_width() if self._half_width() > TIE else np.nan
        low, high = np.clip([self.mean - half, self.mean + half], lowest, highest)
        return float(low), float(high)

    def rate_interval(self, outcomes: int) -> Interval:
        """Clopper and Pearson's, for as many independent trials as would give this spread."""
        rate, half = self.mean, self._half_width()
        if not self.units:
            return np.nan, np.nan
        trials = float(self.units)
        if half > TIE and 0 < rate < 1:
            trials = min(outcomes, rate * (1 - rate) * (stats.norm.isf(ALPHA / 2) / half) ** 2)
        low, high = proportion_confint(rate * trials, trials, ALPHA, "beta")
        return float(low), float(high)

    @property
    def p(self) -> float:
        """Two-sided, that the mean is zero: the level at which the interval just reaches it."""
        if abs(self.mean) <= TIE:
            return 1.0 if self.errors else np.nan
        if self._half_width() <= TIE:
            # No spread to test against: each unit's sign is all that is known.
            return 2.0 ** (1 - self.units) if self.errors else np.nan

        def excess(exponent: float) -> float:
            return self._half_width(10**exponent) - abs(self.mean)

        return 1e-12 if excess(-12) < 0 else 10 ** optimize.brentq(excess, -12, 0)


def wilson_interval(rate: float, count: int) -> Interval:
    """Of one run's success rate, over `count` independent trials."""
    low, high = proportion_confint(rate * count, count, ALPHA, "wilson")
    return float(max(low, 0)), float(min(high, 1))


def difference(gain: Estimate, gains: Any, bound: float = np.inf) -> dict[str, float]:
    """The columns of a paired comparison. `gains` are counted as wins, ties and losses."""
    low, high = gain.interval(-bound, bound)
    signs = np.sign(pd.Series(gains, dtype=float).dropna().round(9))
    counts = {"wins": signs > 0, "ties": signs == 0, "losses": signs < 0}
    tested = {"difference": gain.mean, "low": low, "high": high, "p": gain.p}
    return {name: int(flags.sum()) for name, flags in counts.items()} | tested


def holm(p_values: pd.Series) -> pd.Series:
    """Over those that are known."""
    known = p_values.dropna()
    adjusted = multipletests(known, method="holm")[1] if len(known) else []
    return pd.Series(adjusted, known.index, float).reindex(p_values.index)
