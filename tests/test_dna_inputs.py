import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyBigWig
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snakelm.dna.analysis.scores import Scores
from snakelm.dna.analysis.strata import bin_means, stratify
from snakelm.dna.data.description import describe_task
from snakelm.dna.data.genome import clean_sequence, read_fasta
from snakelm.dna.data.layout import find_tasks, task_files
from snakelm.dna.data.table import read_table
from snakelm.dna.data.tasks import store_task
from snakelm.dna.settings import Columns, Strata, StrataRun, TaskRun
from snakelm.errors import InputError

CLEAN = "sequence,label\nACGT,1\nGGCN,0\n"
dna = st.text("ACGTN", min_size=1, max_size=30)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


def saved(folder, name, text):
    data = text.encode()
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


@given(
    rows=st.lists(st.tuples(dna, st.sampled_from(["0", "CA-CTCF", "a b"])), min_size=1, max_size=5),
    separator=st.sampled_from([",", "\t", ";", ", "]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n", "\r"]),
    opening=st.sampled_from(["", "\ufeff", "My promoters, 2026\n\n"]),
    header=st.sampled_from([("sequence", "label"), ("Text", "LABELS"), ('"seq"', '"class"')]),
    order=st.sampled_from([1, -1]),
    case=st.sampled_from([str.upper, str.lower]),
    name=st.sampled_from(["train.csv", "train.csv.gz"]),
)
def test_a_table_reads_the_same_however_it_is_saved(
    scratch, rows, separator, ending, opening, header, order, case, name
):
    lines = [header, *((case(sequence), label) for sequence, label in rows), ("", "")]
    table = read_table(
        saved(
            scratch, name, opening + ending.join(separator.join(line[::order]) for line in lines)
        ),
        Columns(),
    )
    assert list(zip(*table.sequences, table.labels, strict=True)) == rows


@given(
    records=st.lists(dna, min_size=1, max_size=4),
    width=st.integers(1, 40),
    ending=st.sampled_from(["\n", "\r\n", " \n\n"]),
)
def test_fasta_reads_the_same_however_it_is_wrapped(scratch, records, width, ending):
    lines = [
        line
        for n, r in enumerate(records)
        for line in (f">c{n} note", *(r[at : at + width].lower() for at in range(0, len(r), width)))
    ]
    assert list(read_fasta(saved(scratch, "g.fa.gz", "\ufeff" + ending.join(lines)))) == [
        (f"c{n}", r) for n, r in enumerate(records)
    ]


@pytest.mark.parametrize(
    ("split", "text", "message"),
    [
        ("train", CLEAN + "ACGT,1,2\n", "train.csv, line 4: has 3 cells"),
        ("train", CLEAN + "ACGT\n", "train.csv, line 4: has 1 cells"),
        ("train", CLEAN + "ACGT,1.0\n", "train.csv, line 4: label '1.0' is also spelt '1'"),
        ("train", CLEAN + "A,pos\nC,Pos.\n", "line 5: label 'Pos.' is also spelt 'pos'"),
        ("test", CLEAN + "\nACGT,7\n", "test.csv, line 5: label '7' is not in the train table"),
        *(
            ("train", f"{CLEAN}ACGT,{mark}\n", "line 4: label .* marks a missing value")
            for mark in ("NA", "NaN", "#DIV/0!", "#N/A", "null", "None", "-inf", "?", ".")
        ),
        ("train", CLEAN + "ACGT,0.37\n", "line 4: label '0.37' is a measurement"),
        *(
            ("train", f'{CLEAN}ACGT,"{labels}"\n', "line 4: label .* is several labels")
            for labels in ("0;1;0", "[0, 1]", "0 1", "0,37")
        ),
        ("train", "seq,label\nA,tata\nC,gc\nG,tata|gc\n", "line 4: label .* is several labels"),
        ("train", CLEAN + "".join(f"A,{n}\n" for n in range(2, 40)), "look like counts or names"),
        ("dev", "sequence,label\n", "dev.csv: has no rows"),
        ("dev", "sequence,label\nchr1:5-9,1\n", "dev.csv, line 2: the sequence column is not DNA"),
        ("dev", "ACGT,1\nGGCN,0\n", "dev.csv: has no header naming"),
        ("dev", "sequence,text,label\nA,C,1\n", "dev.csv, line 1: several columns"),
    ],
)
def test_a_bad_table_is_named_with_its_line_and_cause(tmp_path, split, text, message):
    for name in ("train", "dev", "test"):
        saved(tmp_path, f"{name}.csv", text if name == split else CLEAN)
    with pytest.raises(InputError, match=message):
        store_task(task_files(tmp_path), TaskRun(task="t"), tmp_path)


def test_one_label_map_serves_all_splits_and_pairs_are_read(tmp_path):
    for name, labels in {"train": ["10", "2", "1"], "dev": ["10"], "test": ["2"]}.items():
        saved(
            tmp_path,
            f"{name}.csv",
            "enhancer,promoter,label\n" + "".join(f"AC,GT,{label}\n" for label in labels),
        )
    store_task(task_files(tmp_path), TaskRun(task="t"), tmp_path)
    summary = describe_task(tmp_path)
    assert (summary["classes"], summary["dev_class_counts"]) == (["1", "2", "10"], [0, 0, 1])
    assert (summary["sequences_per_row"], summary["test_rows_in_train"]) == (2, 1)


def test_parquet_with_several_tasks_and_no_dev_split(tmp_path):
    rows = [
        {"sequence": "A" * (n + 1), "name": "x", "label": n % 2, "task": "ab"[n // 20]}
        for n in range(40)
    ]
    (folder := tmp_path / "data/b").mkdir(parents=True)
    for name in ("train", "test"):
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet")
    store_task(task_files(find_tasks(tmp_path)["data/b"]), TaskRun(task="data/b"), tmp_path)
    summary = describe_task(tmp_path)
    assert [summary[f"{name}_rows"] for name in ("train", "dev", "test")] == [18, 2, 20]


@given(
    st.lists(
        st.tuples(st.integers(0, 25), st.integers(1, 25), st.integers(-3, 3)),
        min_size=1,
        max_size=8,
    )
)
def test_a_bins_score_is_the_mean_over_its_scored_bases(pieces):
    bases, rows = [], []
    for gap, length, value in pieces:
        rows.append((len(bases) + gap, len(bases) + gap + length, value))
        bases += [np.nan] * gap + [value] * length
    means = bin_means([Scores("c", *np.array(rows).T)], {"c": len(bases)}, Strata(bin_size=10))["c"]
    bins = np.ma.masked_invalid(bases + [np.nan] * (-len(bases) % 10)).reshape(-1, 10)
    np.testing.assert_allclose(means, bins.mean(1).filled(np.nan), atol=1e-12)


def test_bigwig_and_bedgraph_agree_and_foreign_chromosomes_are_refused(tmp_path):
    genome = saved(tmp_path, "g.fa", ">chr1\n" + "A" * 3000)
    starts = list(range(0, 2900, 70))
    values = np.random.default_rng(0).integers(-8, 8, 42).astype(float).tolist()
    text = "track type=bedGraph\r\n" + "".join(
        f"chr1 {s} {s + 50} {v}\r\n" for s, v in zip(starts, values, strict=True)
    )
    with pyBigWig.open(str(tmp_path / "s.bw"), "w") as track:
        track.addHeader([("chr1", 3000)])
        track.addEntries("chr1", starts, values=values, span=50)

    def summary(file):
        return stratify(genome, [file], StrataRun(), tmp_path)

    assert summary(saved(tmp_path, "s.bedGraph", text)) == summary(tmp_path / "s.bw")
    with pytest.raises(InputError, match="chromosome 1 is not in the FASTA, which has chr1"):
        summary(saved(tmp_path, "s.bedGraph", text.replace("chr1", "1")))
    with pytest.raises(InputError, match="line 44: must be chromosome"):
        summary(saved(tmp_path, "s.bedGraph", text + "chr1 5 9 0,5\n"))


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [
        (
            "row",
            {
                "chr22": [2320, 0.01264, 0.16011, 142, 2050, 128, 583],
                "chr6": [777, 0.06250, 0.12640, 46, 718, 13, 103],
            },
        ),
        (
            "base",
            {
                "chr22": [2324, 0.05627, 0.15593, 147, 2053, 124, 567],
                "chr6": [780, 0.09992, 0.12319, 48, 726, 6, 89],
            },
        ),
    ],
)
def test_the_stratification_of_real_scores(shared, tmp_path, weighting, expected):
    folder = Path(shared, "data/dna/genome/phylop")
    found = stratify(folder / "regions.fa.gz", [folder], StrataRun(weighting=weighting), tmp_path)[
        "chromosomes"
    ]
    for chrom, figures in expected.items():
        assert list(found[chrom].values()) == pytest.approx(figures, abs=6e-6)


@given(st.text("ACGT", min_size=7, max_size=40), st.integers(3, 6))
def test_overlapping_kmers_give_their_sequence(sequence, k):
    kmers = (sequence[at : at + k] for at in range(len(sequence) - k + 1))
    blocks = (sequence[at : at + 10] for at in range(0, len(sequence), 10))
    assert clean_sequence(" ".join(kmers)) == clean_sequence(" ".join(blocks)) == sequence


def test_a_reverse_complement_in_train_is_a_leak(tmp_path):
    for name, text in {"train": CLEAN, "dev": CLEAN, "test": "seq,label\nNGCC,0\nCCGN,1\n"}.items():
        saved(tmp_path, f"{name}.csv", text)
    store_task(task_files(tmp_path), TaskRun(task="t"), tmp_path)
    assert describe_task(tmp_path)["test_rows_in_train"] == 1
