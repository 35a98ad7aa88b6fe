import asyncio

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from naive_grpo import gradient_of, plain_model, random_episodes
from snakelm.rl.credit import step_advantages, with_credit
from snakelm.rl.refilling import most_useful, play_enough
from snakelm.rl.settings import Grpo
from snakelm.train.episodes import Episode, Move, Segment
from test_grpo import learner_of


def walk(states, won, last=None):
    """An episode through the letters of `states`, which earns 1 on its last turn if it is won."""
    rewards = [0.0] * (len(states) - 1) + [float(won)]
    moves = [Move(*parts, 2) for parts in zip(states, [*states[1:], last], rewards, strict=True)]
    trained = list(range(1, 2 * len(states) + 1))
    segments = [Segment([], trained[:1]), Segment([], trained[1:])]
    return Episode(segments, float(won), {"success": float(won)}, moves=moves)


walks = st.builds(walk, st.text("ABCD", min_size=1, max_size=6), st.booleans())
groups = st.lists(walks, min_size=1, max_size=8)
credits = st.builds(Grpo, credit=st.sampled_from(["gigpo", "graph"]), divide_by_std=st.booleans())


def test_gigpo_on_three_episodes_from_one_page():
    group = [walk("SA", True), walk("SBC", True), walk("SDE", False)]
    found = step_advantages(group, Grpo(credit="gigpo", divide_by_std=False))
    assert [own[0] for own in found] == pytest.approx([0.3325, 0.285, -0.6175])
    assert not any(value for own in found for value in own[1:])


def test_the_graph_rewards_a_good_move_in_a_failed_episode():
    group = [walk("SA", True), walk("SAB", False), walk("SC", False)]
    won, strayed, lost = step_advantages(group, Grpo(credit="graph", divide_by_std=False))
    worth = 0.2**2
    assert [won[0], strayed[0], lost[0]] == pytest.approx([worth / 3, worth / 3, -2 * worth / 3])
    assert [won[1], strayed[1]] == pytest.approx([0.1, -0.1])


def test_a_choice_far_from_success_is_standardised_like_a_near_one():
    path = "ABCDEFGHIJKLMNO"
    won, _ = step_advantages([walk(path, True), walk("AZ", False)], Grpo(credit="graph"))
    assert won[0] == pytest.approx(0.5**0.5, rel=1e-4)


@given(groups, credits)
def test_the_turns_from_each_state_sum_to_zero_in_any_order_of_episodes(group, settings):
    found, sums = step_advantages(group, settings), dict.fromkeys("ABCD", 0.0)
    for episode, own in zip(group, found, strict=True):
        for move, value in zip(episode.moves, own, strict=True):
            sums[move.state] += value
    assert list(sums.values()) == pytest.approx([0] * 4, abs=1e-6)
    for own, again in zip(found, step_advantages(group[::-1], settings)[::-1], strict=True):
        assert own == pytest.approx(again, abs=1e-6)
    assert any(episode.reward for episode in group) or not any(map(any, found))


@given(groups, credits)
def test_each_token_gets_its_own_turns_credit_across_segments(group, settings):
    credited = with_credit(group, settings, scale=0.5)
    for episode, own in zip(credited, step_advantages(group, settings), strict=True):
        tokens = [value for segment in episode.segments for value in segment.credit]
        assert tokens == [value / 2 for value in own for _ in range(2)]


def test_credit_adds_to_the_advantage_in_the_gradient(tiny_model):
    episodes = random_episodes(plain_model(tiny_model), 4, noise=0.3)[:3]
    _, expected = gradient_of(learner_of(tiny_model), episodes, [1.5, -1.0, 0.5])
    for episode, credit in zip(episodes, [0.5, -2.0, -0.5], strict=True):
        for segment in episode.segments:
            segment.credit = [credit] * len(segment.trained)
    torch.testing.assert_close(gradient_of(learner_of(tiny_model), episodes, [1] * 3)[1], expected)


@given(st.lists(st.booleans(), min_size=24, max_size=24), st.integers(1, 8), st.integers(0, 16))
def test_refilling_plays_each_case_once_until_it_has_enough_or_may_not(unequal, wanted, spare):
    async def play(cases):
        return [[Episode([], 0.0, record={"n": n}), Episode([], unequal[n] * 1.0)] for n in cases]

    played = asyncio.run(play_enough(play, wanted, spare))
    assert [group[0].record["n"] for group in played] == list(range(len(played)))
    assert len(played) == wanted or not all(unequal[:wanted])
    kept = most_useful(played, wanted)
    assert len(kept) == wanted <= len(played) <= wanted + spare
    assert sum(group[1].reward for group in kept) == min(wanted, sum(unequal[: wanted + spare]))
