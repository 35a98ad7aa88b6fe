"""Intervals cover what they claim to, by simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from snakelm.dna.models.metrics import classification_scores, mcc_by_row
from snakelm.dna.results.comparison import compare_models, rank_models, rows_by_model
from snakelm.report.findings import verdict
from snakelm.report.statistics import Estimate, difference, holm, wilson_interval
from support import rows_of

TRIALS = 400
# Three standard errors under 95%.
LEAST_COVERAGE = 0.917


def crossed(values, step=0):
    return Estimate.of(values.mean(0), values.mean(1), step)


def test_with_one_seed_the_statistics_are_scipys():
    values = [0.1, 0.4, -0.2, 0.5]
    found, expected = Estimate.of(values, [0.2]), stats.ttest_1samp(values, 0)
    assert (found.p, *found.interval()) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )
    assert wilson_interval(0.3, 40) == pytest.approx(
        stats.binomtest(12, 40).proportion_ci(method="wilson")
    )
    assert list(holm(pd.Series([0.276, 0.046, None, 0.021]))) == pytest.approx(
        [0.276, 0.092, np.nan, 0.063], nan_ok=True
    )


@pytest.mark.parametrize(
    ("seeds", "units", "sessions", "centre", "seed_spread", "unit_spread"),
    [
        (1, 6, 1, -2, 0, 0),
        (1, 3, 2, 0, 0, 1),
        (2, 30, 5, 1, 0.5, 1),
        (3, 200, 1, 0, 0.3, 1),
        (5, 20, 10, -3, 0.3, 0.5),
    ],
)
def test_rates_and_their_differences_cover(
    seeds, units, sessions, centre, seed_spread, unit_spread
):
    draws, covered, calm = np.random.default_rng(0), 0, 0

    def rates():
        logits = draws.normal(centre, seed_spread, (seeds, 1)) + draws.normal(0, unit_spread, units)
        return draws.binomial(sessions, 1 / (1 + np.exp(-logits))) / sessions

    truth = np.mean(
        1 / (1 + np.exp(-draws.normal(centre, np.hypot(seed_spread, unit_spread), 10**6)))
    )
    for _ in range(TRIALS):
        low, high = crossed(own := rates()).rate_interval(own.size * sessions)
        assert 0 <= low < high <= 1
        covered += low <= truth <= high
        low, high = crossed(own - rates(), 1 / sessions).interval()
        calm += low <= 0 <= high
    assert min(covered, calm) >= LEAST_COVERAGE * TRIALS


def test_no_success_and_all_ties_are_not_certainty():
    assert Estimate.of([0] * 6, [0]).rate_interval(6) == pytest.approx((0, 0.459), abs=1e-3)
    tied = difference(Estimate.of([0] * 6, [0], step=1), [0] * 6, 1)
    assert (tied["wins"], tied["ties"], tied["p"]) == (0, 6, 1) and tied["low"] < -0.4


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=2, max_size=20))
def test_each_rows_part_in_the_mcc_is_its_jackknife(pairs):
    rows = np.array(pairs)
    without = np.array(
        [classification_scores(*np.delete(rows, n, 0).T)["mcc"] for n in range(len(rows))]
    )
    expected = classification_scores(*rows.T)["mcc"] + (len(rows) - 1) * (without.mean() - without)
    np.testing.assert_allclose(mcc_by_row(*rows.T), expected, atol=1e-9)


def written(folder, labels, predictions):
    """Runs of one task, from model -> a row of predictions for each seed."""
    rows = []
    for model, seeds in predictions.items():
        for seed, predicted in enumerate(seeds):
            (own := folder / f"{model}{seed}").mkdir()
            for split in ("dev", "test"):
                table = pd.DataFrame({"label": labels, "predicted": predicted})
                table.to_csv(own / f"predictions-{split}.csv")
            score = classification_scores(labels, predicted)["mcc"]
            rows.append({"task": "t", "model": model, "seed": seed, "folder": own})
            rows[-1] |= {"metric": "mcc", "dev_score": score, "test_score": score}
    return pd.DataFrame(rows)


def test_seeds_that_agree_do_not_make_the_luck_of_a_few_rows_significant(tmp_path):
    draws = np.random.default_rng(1)
    labels = draws.integers(2, size=300)
    habits = {model: draws.random(300) < 0.2 for model in "ab"}
    predictions = {
        m: [labels ^ (own | (draws.random(300) < 0.003)) for _ in range(5)]
        for m, own in habits.items()
    }
    runs = written(tmp_path, labels, predictions)
    assert stats.ttest_rel(*(own for _, own in runs.groupby("model").test_score)).pvalue < 0.01
    pairs = compare_models(runs, {"t": rows_by_model(runs, "test")})
    assert pairs.p.min() > 0.2
    assert "too close to call" in verdict("a", pairs.head(1), "model", ".2f", "", 1)


def test_mcc_intervals_cover():
    draws, covered = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        labels, errors = draws.integers(2, size=150), draws.normal(0.2, 0.03, (3, 1))
        rows = np.array(
            [mcc_by_row(labels, labels ^ wrong) for wrong in draws.random(150) < errors]
        )
        low, high = crossed(rows, 2).interval()
        covered += low <= 0.6 <= high
    assert covered >= LEAST_COVERAGE * TRIALS


def test_equal_models_tie(tmp_path):
    labels = np.arange(40) % 2
    runs = written(tmp_path, labels, dict.fromkeys("ab", [labels ^ (np.arange(40) < 5)] * 2))
    assert rank_models(runs)[["chosen_share", "tied_share"]].to_numpy().tolist() == [[0, 1]] * 2


def test_the_papers_comparison(shared):
    rows = rows_of(shared / "data/dna/published/evolen_100k_test_mcc.csv")
    runs = pd.DataFrame(
        {"task": str(n), "model": model, "seed": 0, "test_score": float(row[f"{model}_mcc"]) / 100}
        for n, row in enumerate(rows)
        for model in ("base", "evolen")
    )
    found = compare_models(runs, {}).iloc[0]
    assert (found.wins, found.pairs, round(found.p_wilcoxon, 4)) == (40, 56, 0.0018)
    gains = runs.test_score.diff()[1::2]
    assert round(found.difference, 4) == 0.0093
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(gains, 0).confidence_interval()
    )
