"""The GRPO update, for any task that gives groups of scored episodes.

Old log-probabilities are the sampler's own, so there is no extra pass to get them. That is
sound only while the sampler has the trainer's weights, which every step checks.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from snakelm.errors import SnakelmError
from snakelm.rl import filters
from snakelm.rl.credit import with_credit
from snakelm.rl.settings import GroupFilter, Grpo
from snakelm.runtime.execution import Execution
from snakelm.train.episodes import Episode
from snakelm.train.loop import StepMetrics, Trainer
from snakelm.train.packing import Pack
from snakelm.train.policy import Policy
from snakelm.train.ranks import Ranks
from snakelm.train.speed import update_speed

KEEP_ALL = GroupFilter(strategy="top_p", value=1.0)
LOGPROB_GAP = {"cpu": 0.001, "cuda": 0.1}
LOSS_SCALING_POWER = {"none": 0.0, "linear": 1.0, "sqrt": 0.5}
# Averaged as the loss is: over an episode's tokens, then over episodes.
EPISODE_MEANS = ("pg_loss", "entropy_loss", "kl_loss")
TOKEN_MEANS = ("entropy", "pg_clipfrac", "pg_clipfrac_lower", "ppo_kl", "logprob_gap")


def clipped_loss(
    log_ratio: Tensor, advantage: Tensor, settings: Grpo
) -> tuple[Tensor, Tensor, Tensor]:
    """Each token's loss, and where the ratio clip and the dual clip took hold."""
    ratio = log_ratio.clamp(-20, 20).exp()
    plain = -advantage * ratio
    clipped = -advantage * ratio.clamp(1 - settings.clip_low, 1 + settings.clip_high)
    loss = torch.maximum(plain, clipped)
    cap = -advantage * settings.dual_clip
    capped = (advantage < 0) & (loss > cap)
    return torch.where(capped, cap, loss), clipped > plain, capped


class GrpoLearner:
    def __init__(
        self,
        policy: Policy,
        settings: Grpo,
        reference: Callable[[Pack, float], tuple[Tensor, Tensor]] | None = None,
        max_logprob_gap: float | None = None,
    ) -> None:
        self.policy, self.settings, self._reference = policy, settings, reference
        # The best weights are only sampled from. On a single GPU they would crowd out activations.
        ranks = policy.ranks
        best_as = {"dtype": ranks.compute_type, "device": "cpu" if ranks.size == 1 else None}
        self.trainer = Trainer(policy, settings, ranks, settings.learning_rate, best_as=best_as)
        self._max_gap = max_logprob_gap or LOGPROB_GAP[policy.ranks.device.type]

    @classmethod
    def load(
        cls, model: Path, settings: Grpo, ranks: Ranks, execution: Execution, seed: int = 0
    ) -> Self:
        policy, reference = Policy(model, ranks, execution, lora=settings.lora, seed=seed), None
        if settings.kl_weight:
            reference = (
                policy.without_adapters
                if settings.lora
                else Policy(model, ranks, execution, frozen=True)
            )
        return cls(policy, settings, reference, execution.max_logprob_gap)

    def _require_small(self, gap: float) -> None:
        if not gap <= self._max_gap:
            raise SnakelmError(
                f"The sampler's log-probabilities differ from the trainer's by {gap:.4g} on "
                f"average, over max_logprob_gap = {self._max_gap:g}: it is not sampling from "
                "the current weights. Stopping before the update."
            )

    @torch.no_grad()
    def inspect(self, episodes: Sequence[Episode], temperature: float) -> list[float]:
        """Check the sampler against the current weights; return each episode's mean entropy."""
        sums = torch.zeros(2, len(episodes), device=self.policy.ranks.device)
        for pack, counts in self.policy.packs(episodes):
            logprobs, entropy = self.policy(pack, temperature or 1.0)
            gaps = (logprobs - pack.sampled_logprobs).abs()
            sums.index_add_(1, pack.episodes, torch.stack([gaps, entropy]) * counts)
        gaps, entropies = self.policy.ranks.total(sums)
        lengths = torch.tensor([episode.trained_tokens for episode in episodes])
        self._require_small(float(gaps.sum() / lengths.sum()))
        return (entropies / lengths).tolist()

    def update(
        self, episodes: Sequence[Episode], advantages: Sequence[float], check: bool
    ) -> StepMetrics:
        """One optimiser update. With `check`, the episodes must come from the current weights."""
        settings, ranks = self.settings, self.policy.ranks
        lengths = torch.tensor(
            [episode.trained_tokens for episode in episodes], device=ranks.device
        )
        advantage_of = torch.tensor(advantages, dtype=torch.float32, device=ranks.device)
        metrics: StepMetrics = {}

        def losses() -> Iterator[Tensor]:
            sums = torch.zeros(len(EPISODE_MEANS + TOKEN_MEANS), device=ranks.device)
            for pack, counts in self.policy.packs(episodes):
                logprobs, entropy = self.policy(pack, settings.temperature)
                log_ratio = logprobs - pack.sampled_logprobs
                loss, clipped, capped = clipped_loss(
                    log_ratio, advantage_of[pack.episodes] + pack.credit, settings
                )
                kl = torch.zeros_like(loss)
                if self._reference:
                    with torch.no_grad():
                        reference_logprobs = self._reference(pack, settings.temperature)[0]
                    drift = (reference_logprobs - logprobs).clamp(-20, 20)
                    kl = drift.exp() - drift - 1
                weights = counts / (lengths[pack.episodes] * len(episodes))
                means = (torch.stack([loss, entropy, kl]) * weights).sum(1)
                per_token = torch.stack([entropy, clipped, capped, -log_ratio, log_ratio.abs()])
                sums += torch.cat([means, per_token.sum(1) * counts / lengths.sum()]).detach()
                yield means[0] - settings.entropy_bonus * means[1] + settings.kl_weight * means[2]
            metrics.update(
                zip(EPISODE_MEANS + TOKEN_MEANS, ranks.total(sums).tolist(), strict=True)
            )
            if check and np.isfinite(metrics["logprob_gap"]):
                self._require_small(metrics["logprob_gap"])

        totals = self.trainer.update(losses())
        return metrics | totals

    def _scores(self, groups: list[list[Episode]], metric: str) -> np.ndarray:
        if metric.startswith("entropy"):
            episodes = [episode for group in groups for episode in group]
            entropies = iter(self.inspect(episodes, self.settings.temperature))
            values = [[next(entropies) for _ in group] for group in groups]
        elif metric == "length":
            values = [[episode.trained_tokens for episode in group] for group in groups]
        else:
            values = returns_of(groups)
        return filters.group_scores(metric, values)

    def learn(
        self, groups: list[list[Episode]], seed: int, rule: GroupFilter = KEEP_ALL, act: bool = True
    ) -> StepMetrics:
        """Filter the groups and, if `act`, take one update per mini-batch of what is left."""
        settings, started = self.settings, time.perf_counter()
        returns, scores = returns_of(groups), self._scores(groups, rule.metric)
        kept = filters.kept_groups(rule, scores)
        rollout = filters.rollout_metrics(returns, scores, kept)
        metrics = {f"rollout/{name}": value for name, value in rollout.items()}
        metrics["timing_s/filter"] = time.perf_counter() - started
        if not kept or not act:
            self.inspect(groups[0][:2], settings.temperature)
            return metrics

        scale = (len(kept) / len(groups)) ** LOSS_SCALING_POWER[settings.filter_loss_scaling]
        # Whole groups are shuffled, so that episodes with a common prompt stay in one pack.
        random.Random(seed).shuffle(kept)
        crediting = time.perf_counter()
        episodes = [one for index in kept for one in with_credit(groups[index], settings, scale)]
        metrics["timing_s/credit"] = time.perf_counter() - crediting
        advantages = [
            scale * advantage
            for index in kept
            for advantage in filters.advantages(returns[index], settings.divide_by_std)
        ]
        updating, size = time.perf_counter(), settings.mini_batch
        batches = {at: episodes[at : at + size] for at in range(0, len(episodes), size)}
        updates = [
            self.update(batch, advantages[at : at + size], check=at == 0)
            for at, batch in batches.items()
        ]
        metrics |= update_speed(self.policy, list(batches.values()), updating)
        for name in updates[0]:
            metrics[f"actor/{name}"] = float(np.mean([update[name] for update in updates]))
        return metrics | {
            # After the first update, a gap is learning and no longer a fault.
            "actor/logprob_gap": updates[0]["logprob_gap"],
            "train/batch_size": len(episodes),
            "train/num_mini_batches": len(updates),
            "train/response_length": float(np.mean([e.trained_tokens for e in episodes])),
        }


def returns_of(groups: list[list[Episode]]) -> list[list[float]]:
    return [[float(episode.reward or 0.0) for episode in group] for group in groups]
