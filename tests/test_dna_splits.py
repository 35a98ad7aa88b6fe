"""Labels of each kind, unsplit tables, and the arithmetic on them."""

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference
from tokenizers import normalizers

from snakelm.dna.data.genome import either_strand, reverse_complement
from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.tasks import store_task
from snakelm.dna.models import metrics
from snakelm.dna.settings import TaskRun
from snakelm.dna.tokens.standalone import _overlapping_kmers
from snakelm.dna.tokens.views import windows
from snakelm.errors import InputError

DRAWS = random.Random(0)
SEQUENCES = ["".join(DRAWS.choices("ACGT", k=20)) for _ in range(3000)]


def stored(folder, header, rows, **settings):
    (file := folder / "mine.tsv").write_text(
        "\n".join("\t".join(map(str, r)) for r in [header, *rows])
    )
    facts = store_task({"table": file}, TaskRun(task="mine", **settings), folder)
    return facts, {split: pd.read_parquet(folder / f"{split}.parquet") for split in SPLITS}


def labelled(folder, labels, names=("label",), **settings):
    rows = ((SEQUENCES[n], labels[n % len(labels)]) for n in range(200))
    facts, splits = stored(folder, ["seq", *names], rows, **settings)
    first = pd.concat(splits.values()).set_index("sequence0").label[SEQUENCES[0]]
    return facts.get("kind", "classification"), facts["classes"], np.asarray(first).tolist()


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (
            ["0;1;0", "1;1;0", "0;0;1"],
            {},
            ("multilabel", ["label0", "label1", "label2"], [0, 1, 0]),
        ),
        (["[1, 0]", "[0, 1]"], {}, ("multilabel", ["label0", "label1"], [1, 0])),
        (["TRUE\t0", "0\t1"], {"names": ["a", "b"]}, ("multilabel", ["a", "b"], [1, 0])),
        (["gc|tata", "gc", "none"], {"kind": "multilabel"}, ("multilabel", ["gc", "tata"], [1, 1])),
        ([n / 4 - 1 for n in range(50)], {}, ("regression", ["label"], [-1])),
        ([f"-{n},25" for n in range(1, 50)], {}, ("regression", ["label"], [-1.25])),
        ([3, 1, 2], {"kind": "regression"}, ("regression", ["label"], [3])),
        ([0.5, 1.5], {"kind": "classification"}, ("classification", ["0.5", "1.5"], 0)),
        (
            ["2\t0.5", "1\t7"],
            {"names": "ab", "label_column": ["b", "A"]},
            ("regression", ["b", "a"], [0.5, 2]),
        ),
    ],
)
def test_the_kind_is_read_from_the_labels(tmp_path, labels, settings, expected):
    assert labelled(tmp_path, labels, **settings) == expected


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ([0, 0.5, 1], {}, "line 3: label '0.5' .* set dna.kind"),
        ([n * n for n in range(40)], {}, "could be a class or a count.* set dna.kind"),
        ([f"1,{n}" for n in range(100, 290)], {}, "set dna.kind"),
        ([*(n / 3 for n in range(50)), "high"], {}, "line 52: label 'high' is not a number"),
        (
            ["1.5\t2", "3\t4"],
            {"names": "ab"},
            "could have its labels in a, b; set dna.label_column",
        ),
        (["0\tchr1", "1\tchr2"], {"names": ["label", "chrom"]}, "only 2 separate group"),
        (["0\ttrain", "1\tholdout"], {"names": ["label", "split"]}, "line 3: split 'holdout'"),
    ],
)
def test_what_could_mean_two_things_asks_for_the_setting(tmp_path, labels, settings, message):
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, labels, **settings)


@pytest.mark.parametrize("count", [300, 3000])
def test_a_split_is_stratified_keeps_strands_together_and_ignores_row_order(tmp_path, count):
    rows = [(sequence, int(n % 10 == 0)) for n, sequence in enumerate(SEQUENCES[:count])]
    rows += [(reverse_complement(sequence), label) for sequence, label in rows[::7]]
    _, splits = stored(tmp_path, ["seq", "label"], rows)
    sides = [set(map(either_strand, table.sequence0)) for table in splits.values()]
    assert sum(map(len, sides)) == count
    assert [len(table) / len(rows) for table in splits.values()] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.02
    )
    assert [table.label.mean() for table in splits.values()] == pytest.approx([0.1] * 3, abs=0.025)
    assert set(stored(tmp_path, ["seq", "label"], rows[::-1])[1]["test"].sequence0) == set(
        splits["test"].sequence0
    )


def test_a_chromosome_is_on_one_side_and_so_is_a_repeat_that_all_have(tmp_path):
    rows = [(sequence, n % 2, f"chr{n % 13}") for n, sequence in enumerate(SEQUENCES[:400])]
    repeats = [("ACGTTT", 1, f"chr{n}") for n in range(13)]
    facts, splits = stored(tmp_path, ["seq", "label", "Chrom"], rows + repeats)
    where = {sequence: chrom for sequence, _, chrom in rows}
    assert sum(table.sequence0.map(where).nunique() for table in splits.values()) == 13
    assert facts["repeats_dropped"] == 13 - (splits["train"].sequence0 == "ACGTTT").sum() > 0


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_ranking_scores_are_scipys_and_scikit_learns(pairs):
    true, said = np.array([(0, 1), (1, 2), *pairs], float).T
    assert [
        metrics.auroc(true, said),
        metrics.auprc(true, said),
        metrics.r2(true, said),
    ] == pytest.approx(
        [
            score(true, said)
            for score in (
                reference.roc_auc_score,
                reference.average_precision_score,
                reference.r2_score,
            )
        ]
    )
    assert metrics.spearman(true, said) == pytest.approx(stats.spearmanr(true, said).statistic)


def test_blocks_give_a_scores_standard_error():
    def sample(seed):
        true, noise = np.random.default_rng(seed).normal(size=(2, 200))
        return metrics.by_block(metrics.spearman, true, true + noise)

    blocks = np.array([sample(seed) for seed in range(100)])
    assert stats.sem(blocks, axis=1).mean() == pytest.approx(blocks.mean(1).std(), rel=0.2)


@given(st.integers(1, 300), st.integers(4, 40))
def test_windows_hold_every_short_stretch_whole(length, size):
    parts = windows(list(range(length)), size)
    assert {len(part) for part in parts} == {min(size, length)}
    stretch = min(length, size // 4)
    assert all(
        any(p[0] <= at <= p[-1] - stretch + 1 for p in parts) for at in range(length - stretch + 1)
    )


@given(st.text("ACGTNR", min_size=1, max_size=20), st.integers(1, 7))
def test_an_exported_tokenizer_makes_the_overlapping_kmers(sequence, k):
    made = normalizers.Sequence(list(_overlapping_kmers(k))).normalize_str(sequence)
    assert made.split() == [sequence[at : at + k] for at in range(max(len(sequence) - k, 0) + 1)]
