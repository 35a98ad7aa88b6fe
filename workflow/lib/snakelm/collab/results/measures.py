"""Each metric of a set of graded sessions. It is computed per profile, and profiles weigh alike."""

from itertools import combinations

import numpy as np
import pandas as pd

from snakelm.collab.sessions.calls import BAD_REPLIES
from snakelm.report.statistics import Estimate, difference, holm
from snakelm.report.tables import Row

QUICK_TURNS = 4
TESTED = ("success", "user_effort", "timeout", "user_tokens")
AMOUNTS = ("user_effort", "length", "user_tokens", "user_tokens_no_timeout", "efficiency")


def with_parts(rows: pd.DataFrame) -> pd.DataFrame:
    """Add each metric's numerator and denominator, as the columns NAME/above and NAME/below."""
    correct, graded = rows.status == "correct", rows.status.isin(["correct", "wrong"])
    done, turns = rows.session_status == "completed", rows.enforced.map(len)
    effort, late = rows.enforced.map(sum), 2 * rows["index"] >= rows["index"].max() + 1
    # Metric -> what is summed, the sessions that it is summed over, and what each of them weighs.
    parts = {
        "success": (correct, graded, 1),
        "success_counting_failures": (correct, rows.status != "excluded", 1),
        "user_effort": (effort, done, 1),
        "length": (rows.messages, done, 1),
        "timeout": (~rows.terminated, done, 1),
        "user_tokens": (rows.user_tokens, done, 1),
        "user_tokens_no_timeout": (rows.user_tokens, rows.terminated, 1),
        "efficiency": (1000 * correct, graded, rows.user_tokens),
        "late_success": (correct, graded & late, 1),
        "quick_resolution": (correct & rows.terminated & (turns <= QUICK_TURNS), graded, 1),
        "enforcement_rate": (effort, done, turns),
        "zero_enforcement_success": (correct, graded & (effort == 0), 1),
        "first_turn_enforced": (
            rows.enforced.map(lambda own: any(own[1:2])),
            done & (turns > 1),
            1,
        ),
    }
    columns = {"planned": 1, "completed": done, "failed": ~done}
    columns |= {"ungraded": done & ~graded & (rows.status != "excluded")}
    columns |= {"excluded": rows.status == "excluded", "judged": graded & (rows.grader == "judge")}
    columns |= {
        kind: rows.bad_replies.map(lambda own, k=kind: own.get(k, 0)) for kind in BAD_REPLIES
    }
    for name, (value, counted, weight) in parts.items():
        columns |= {f"{name}/above": value * counted, f"{name}/below": weight * counted}
    return rows[["agent", "method", "seed", "profile", "dataset", "index"]].assign(**columns)


def _metrics(sums: pd.DataFrame) -> pd.DataFrame:
    above, below = (
        sums.filter(like=end).rename(columns=lambda name: name.partition("/")[0])
        for end in ("/above", "/below")
    )
    metrics = above / below.where(below > 0)
    early = (above.success - above.late_success) / (below.success - below.late_success)
    gain = metrics.late_success - early
    return metrics.assign(profiles_improved=(gain > 0).where(gain.notna()).astype(float))


class Measures:
    """Of one method's or agent's sessions: by profile over all seeds, and by seed and profile."""

    def __init__(self, rows: pd.DataFrame) -> None:
        sums = (
            rows.drop(columns=["agent", "method", "dataset", "index"])
            .groupby(["seed", "profile"])
            .sum()
        )
        self.totals = sums.sum()
        self.cells, self.profiles = _metrics(sums), _metrics(sums.groupby("profile").sum())

    def outcomes(self, name: str) -> int:
        return int(self.totals.get(f"{name}/below", self.profiles[name].count()))

    def row(self, intervals: tuple[str, ...] | None = None) -> Row:
        row: Row = {name: int(count) for name, count in self.totals.items() if "/" not in name}
        seeds = self.cells.groupby("seed").mean()
        for name in self.profiles:
            row[name] = self.profiles[name].mean()
            if intervals is None or name in intervals:
                found = Estimate.of(self.profiles[name], seeds[name])
                rate = name not in AMOUNTS
                bounds = found.rate_interval(self.outcomes(name)) if rate else found.interval(0)
                row[f"{name}_low"], row[f"{name}_high"] = bounds
        return row


def describe(
    rows: pd.DataFrame, by: list[str], intervals: tuple[str, ...] | None = None
) -> pd.DataFrame:
    groups = rows.groupby(by, sort=False)
    return pd.DataFrame(
        dict(zip(by, key, strict=True)) | Measures(own).row(intervals) for key, own in groups
    )


def compare(rows: pd.DataFrame, side: str, **fixed: object) -> pd.DataFrame:
    """Each pair of methods or of agents. `fixed` are columns that say which rows these are."""
    sides = {name: Measures(own) for name, own in rows.groupby(side, sort=False)}
    table = []
    for (first, before), (second, after) in combinations(sides.items(), 2):
        gains = after.profiles - before.profiles
        by_seed = (after.cells - before.cells).groupby("seed").mean()
        for name in TESTED:
            step = gains[name].count() * len(by_seed) / max(after.outcomes(name), 1)
            gain = Estimate.of(gains[name], by_seed[name], step)
            names = fixed | {side: second, "against": first, "metric": name}
            tested = difference(gain, gains[name], np.inf if name in AMOUNTS else 1)
            table.append(names | {"profiles": gain.units} | tested)
    return pd.DataFrame(table).assign(p_holm=lambda own: holm(own.p)) if table else pd.DataFrame()
