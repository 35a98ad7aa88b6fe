import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from naive_grpo import gradient_of, naive_loss, plain_model, random_episodes
from snakelm.errors import SnakelmError
from snakelm.rl import filters
from snakelm.rl.grpo import GrpoLearner
from snakelm.rl.settings import GroupFilter, Grpo
from snakelm.runtime.execution import Execution
from snakelm.train import head
from snakelm.train.layers import layers_to_recompute
from snakelm.train.loop import rate_factor
from snakelm.train.policy import Policy
from snakelm.train.ranks import Ranks

CPU = Ranks(torch.device("cpu"))
ADVANTAGES = [1.0, -1.5, 0.0, 0.7, -0.3, 2.0]
returns = st.lists(st.sampled_from([0.0, 1.0, -0.1, 0.9]), min_size=2, max_size=8)


def learner_of(folder, execution=None, **settings):
    return GrpoLearner.load(folder, Grpo(**settings), CPU, Execution(**execution or {}))


@pytest.mark.parametrize(
    "execution",
    [{}, {"pack_tokens": 150}, {"pack_tokens": 1}, {"recompute_activations": True}],
    ids=str,
)
def test_the_packed_gradient_is_the_naive_one(tiny_model, execution, monkeypatch):
    monkeypatch.setitem(head.CHUNK_LOGITS, "cpu", 4000)
    learner = learner_of(
        tiny_model, execution, temperature=0.8, entropy_bonus=0.05, kl_weight=0.3, max_grad_norm=1e9
    )
    model, reference = plain_model(tiny_model), plain_model(tiny_model)
    for moved in (model, learner.policy.lm):
        moved.model.norm.weight.data *= 1.2
    episodes = random_episodes(model, 6, noise=0.8, temperature=0.8)
    expected = naive_loss(model, episodes, ADVANTAGES, learner.settings, reference)
    expected.backward()

    metrics, gradients = gradient_of(learner, episodes, ADVANTAGES)

    assert metrics["loss"] == pytest.approx(expected.item(), abs=1e-5)
    assert min(metrics["pg_clipfrac"], metrics["pg_clipfrac_lower"], metrics["kl_loss"]) > 0
    for name, weight in model.named_parameters():
        torch.testing.assert_close(gradients[name], weight.grad, atol=2e-5, rtol=1e-3)


def test_the_loss_is_trls(tiny_model):
    from trl_peer import trl_batch, trl_trainer

    learner = learner_of(tiny_model, entropy_bonus=0, dual_clip=1e9)
    model = plain_model(tiny_model)
    episodes = random_episodes(model, 6, noise=0.4, segments=1)
    peer = trl_trainer(model, tiny_model, learner.settings)
    expected = peer.compute_loss(peer.model, trl_batch(episodes, ADVANTAGES))
    assert learner.update(episodes, ADVANTAGES, check=False)["loss"] == pytest.approx(
        expected.item(), abs=1e-5
    )


def test_a_sampler_with_other_weights_stops_the_step_before_any_update(tiny_model):
    learner = learner_of(tiny_model)
    before = learner.policy.lm.lm_head.weight.clone()
    with pytest.raises(SnakelmError, match="not sampling from the current weights"):
        learner.learn([random_episodes(plain_model(tiny_model), 4, noise=0.05)], seed=0)
    assert torch.equal(learner.policy.lm.lm_head.weight, before)


def test_a_loss_that_is_not_finite_stops_the_run(tiny_model):
    episodes = random_episodes(plain_model(tiny_model), 2, noise=0)
    with pytest.raises(SnakelmError, match="loss is nan"):
        learner_of(tiny_model).update(episodes, [np.nan, 1.0], check=True)


def test_without_kl_no_reference_model_is_loaded(tiny_model, monkeypatch):
    loads, load = [], Policy.__init__
    monkeypatch.setattr(Policy, "__init__", lambda *a, **k: (loads.append(k), load(*a, **k))[1])
    learner_of(tiny_model)
    assert len(loads) == 1


@pytest.mark.parametrize(
    "metric", ["reward", "reward_sum", "length", "entropy", "entropy_variance"]
)
def test_each_metric_filters_and_the_kept_share_scales_the_loss(tiny_model, metric):
    episodes = random_episodes(plain_model(tiny_model), 9, noise=0)
    groups = [episodes[at : at + 2] for at in range(0, 8, 2)]
    rule = GroupFilter(strategy="top_k", value=0.25, metric=metric)
    plain, scaled = (
        learner_of(tiny_model, entropy_bonus=0, filter_loss_scaling=scaling).learn(groups, 0, rule)
        for scaling in ("none", "sqrt")
    )
    assert plain["train/batch_size"] == 2
    assert scaled["actor/grad_norm"] == pytest.approx(plain["actor/grad_norm"] / 2, rel=1e-3)


@given(returns)
def test_advantages_sum_to_zero_and_keep_the_order(values):
    advantages = filters.advantages(values)
    assert sum(advantages) == pytest.approx(0, abs=1e-9)
    assert list(np.argsort(advantages, kind="stable")) == list(np.argsort(values, kind="stable"))
    assert len(set(values)) > 1 or not any(advantages)


@given(st.lists(returns, min_size=1, max_size=16), st.floats(0.05, 0.99))
def test_top_p_keeps_the_fewest_best_groups_that_reach_the_share(groups, share):
    scores = filters.group_scores("reward_variance", groups)
    kept = filters.kept_groups(GroupFilter(strategy="top_p", value=share), scores)
    target = share * scores.sum() - 0.01
    assert scores[kept].sum() >= target - 1e-9
    if kept:
        assert scores[kept].sum() - scores[kept].min() < target + 1e-9
        assert scores[kept].min() >= np.delete(scores, kept).max(initial=0)


@given(st.integers(0, 20), st.integers(1, 40))
def test_the_schedule_is_that_of_transformers(warmup, total):
    from transformers import get_linear_schedule_with_warmup

    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    (theirs,) = get_linear_schedule_with_warmup(optimiser, warmup, total).lr_lambdas
    assert [rate_factor(n, warmup, total) for n in range(total)] == [
        theirs(n) for n in range(total)
    ]


def test_layers_are_recomputed_only_as_memory_needs():
    from transformers import Qwen2Config

    qwen = Qwen2Config(num_hidden_layers=36, hidden_size=2048, intermediate_size=11008)
    # What an H200, an H100 and each of four 40 GB A100s have left beside the weights.
    assert [
        layers_to_recompute(qwen, tokens, spare, compiled=True)
        for spare, tokens in ((91e9, 16_384), (26e9, 8192), (24e9, 15_000))
    ] == [0, 18, 28]
    assert layers_to_recompute(qwen, 16_384, 91e9, compiled=False) == 12
