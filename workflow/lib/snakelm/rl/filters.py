"""Group statistics for GRPO: advantages, and which groups are worth training on."""

from collections.abc import Sequence

import numpy as np

from snakelm.rl.settings import GroupFilter

ZERO = 1e-10
Groups = Sequence[Sequence[float]]


def spread(values: Sequence[float]) -> float:
    """The standard deviation with divisor n - 1; exactly 0 for equal values."""
    return float(np.std(values, ddof=1)) if len(set(values)) > 1 else 0.0


def advantages(returns: Sequence[float], divide_by_std: bool = True) -> list[float]:
    if len(returns) == 1:
        return list(returns)
    # The mean of equal values can differ from them by rounding, which the division magnifies.
    if len(set(returns)) == 1:
        return [0.0] * len(returns)
    centred = np.array(returns) - np.mean(returns)
    return (centred / (spread(returns) + 1e-6) if divide_by_std else centred).tolist()


def group_scores(metric: str, values: Groups) -> np.ndarray:
    """One score per group, from each episode's return, length or entropy."""
    if metric.endswith("_variance"):
        # Sorted, so that groups with the same values tie exactly, in any order.
        return np.array([spread(sorted(group)) for group in values])
    combine = np.sum if metric == "reward_sum" else np.mean
    return np.array([combine(sorted(group)) for group in values])


def _how_many(rule: GroupFilter, ranked: np.ndarray, groups: int) -> int:
    largest = rule.type == "largest"
    if rule.strategy in ("top_k", "top_k_abs"):
        return max(1, int(rule.value * groups if rule.strategy == "top_k" else rule.value))
    if rule.strategy == "min_p":
        if largest:
            return int((ranked >= rule.value * ranked[0] - ZERO).sum())
        return int((ranked <= ranked[0] / (rule.value + ZERO) + ZERO).sum())
    if rule.value >= 1:
        return len(ranked)
    if rule.prob_mode == "softmax":
        weights = np.exp(-abs(ranked - ranked[0]))
        return int(np.searchsorted(np.cumsum(weights / weights.sum()), rule.value)) + 1
    threshold, running = rule.value * ranked.sum() - rule.eps, 0.0
    for count, score in enumerate([*ranked, 0.0]):
        if running >= threshold:
            return count
        if score <= 0:
            break
        running += score
    return 0


def kept_groups(rule: GroupFilter, scores: np.ndarray) -> list[int]:
    """The indices of the kept groups, ascending. Of tied groups, the earlier is kept."""
    order = np.argsort(-scores if rule.type == "largest" else scores, kind="stable")
    if not rule.include_zero:
        order = order[abs(scores[order]) > ZERO]
    if not len(order):
        return []
    return sorted(order[: _how_many(rule, scores[order], len(scores))].tolist())


def rollout_metrics(returns: Groups, scores: np.ndarray, kept: list[int]) -> dict[str, float]:
    metrics = {
        "filter_kept_count": float(len(kept)),
        "filter_kept_ratio": len(kept) / len(returns),
        "filter_zero_count": float((abs(scores) <= ZERO).sum()),
        "empty_after_filter": float(not kept),
    }
    by_group = {
        "std": np.array([spread(group) for group in returns]),
        "mean": np.array([np.mean(group) for group in returns]),
        "max": np.array([max(group) for group in returns]),
    }
    for name, values in by_group.items():
        # RAGEN logs each under two names, and dashboards use both.
        for key in (f"in_group_{name}", f"in_group_reward_{name}"):
            metrics[key] = float(values.mean())
            metrics[f"chosen_{key}"] = float(values[kept].mean()) if kept else 0.0
    return metrics
