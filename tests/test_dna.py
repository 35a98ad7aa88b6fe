import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from tokenizers import Tokenizer

from snakelm.dna.analysis.analyses import enrichment, nearest_scores
from snakelm.dna.data.rows import Rows
from snakelm.dna.models import bert
from snakelm.dna.models.any_encoder import PlainClassifier
from snakelm.dna.models.classifier import load_classifier
from snakelm.dna.models.metrics import classification_scores
from snakelm.dna.results.selection import at_chosen_rates, selected_runs
from snakelm.dna.settings import Merges, Reading, TokenizerRun
from snakelm.dna.tokens.merges import sample, train_bpe
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.dna.tokens.vocabulary import RESERVED, make_tokenizer, tiers, unigram
from snakelm.errors import InputError
from support import compute, launch, plan_of, prepare, rows_of, run_all, runs_of, tiny

SHAPE = {
    "vocab_size": 48,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}


def texts(seed):
    draws = random.Random(seed)
    return ["".join(draws.choices("ACGT", [1 + seed, 1, 2, 1], k=200)) for _ in range(40)]


def learnt(seed, size):
    return json.loads(
        train_bpe(texts(seed), Merges(max_vocab_size=size, min_frequency=2)).to_str()
    )["model"]


def test_the_unigram_takes_the_largest_sum_of_squares():
    tokenizer = Tokenizer(unigram([*RESERVED, "AC", "CG", "GT", "ACG", "CGT"]))
    assert tokenizer.encode("ACGT").tokens == ["A", "CGT"]
    assert tokenizer.encode("ACGTACG").tokens == ["A", "CGT", "ACG"]


def test_tiers():
    con = ["cn", "c", "ca", "all"]
    neu = ["n2", "na", "all", "cn", "n1"]
    acc = ["a", "ca", "na", "all"]
    assert tiers(con, neu, acc) == ["all", "c", "cn", "n2", "n1"]


def test_a_cut_bpe_is_the_one_trained_to_that_size():
    cut = make_tokenizer(TokenizerRun(vocab_size=90, kmer=None), {"genome": learnt(0, 200)})
    assert json.loads(cut.to_str())["model"] == learnt(0, 90)


@pytest.mark.parametrize("kind", ["bpe", "evolen", "no_partition", "no_priority", "no_length"])
def test_builds_repeat_to_the_byte_and_start_with_the_reserved_tokens(kind):
    run = TokenizerRun(kind=kind, vocab_size=80, kmer=None)
    first, second = (
        make_tokenizer(run, {pool: learnt(n, 120) for n, pool in enumerate(run.pools)})
        for _ in "12"
    )
    assert first.to_str() == second.to_str()
    assert tuple(map(first.id_to_token, range(10))) == RESERVED and first.get_vocab_size() <= 80
    assert "".join(first.encode(texts(5)[0]).tokens) == texts(5)[0]


@given(st.lists(st.text("ACGT", min_size=1, max_size=9)), st.integers(9, 60))
def test_a_sample_fits_its_cap_and_a_small_pool_is_kept_whole(pool, cap):
    kept = sample(pool, cap)
    assert sum(map(len, kept)) <= cap
    assert sum(map(len, pool)) > cap or sorted(kept) == sorted(pool)


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_metrics_are_scikit_learns(pairs):
    true, said = np.array(pairs).T
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        true, said, average="macro", zero_division=0
    )
    expected = [
        metrics.matthews_corrcoef(true, said),
        metrics.accuracy_score(true, said),
        f1,
        precision,
        recall,
    ]
    assert list(classification_scores(true, said).values()) == pytest.approx(expected)


def test_selection_ignores_test_scores():
    scores = [("a", 1, 0.9, 0.1), ("a", 2, 0.5, 0.9), ("b", 1, 0.8, 1.0)]
    runs = [
        {
            "task": "t",
            "model": m,
            "learning_rate": r,
            "dev_score": dev,
            "test_mcc": test,
            "folder": "",
        }
        for m, r, dev, test in scores
    ]
    table = pd.DataFrame(runs).assign(seed=1)
    assert list(at_chosen_rates(table).test_mcc) == [0.1, 1.0]
    assert list(selected_runs(table).test_mcc) == [0.1]


@pytest.mark.parametrize("group_scores", [1 << 17, 300])
def test_the_fast_path_has_the_plain_models_logits_and_gradients(
    tmp_path, monkeypatch, group_scores
):
    monkeypatch.setattr(bert, "GROUP_SCORES", group_scores)
    transformers.BertForMaskedLM(
        transformers.BertConfig(**SHAPE, initializer_range=0.2)
    ).save_pretrained(tmp_path)
    fast = load_classifier(tmp_path, {"classes": list("abc"), "pad_id": 0}, False).eval()
    fast.save(tmp_path)
    plain = PlainClassifier(
        tmp_path, {key: fast.config[key] for key in ("id2label", "pad_token_id")}, False
    ).eval()
    draws = random.Random(0)
    rows = Rows.of(
        [draws.choices(range(1, 48), k=k) for k in (7, 1, 30, 7, 12, 2)], [0, 1, 2, 0, 1, 2]
    )
    assert isinstance(fast, bert.FastBert)
    torch.testing.assert_close(fast(rows), plain(rows), atol=1e-5, rtol=1e-4)
    # With a rate this small nothing is dropped, yet attention takes the path that it trains on.
    for layer in fast.bert.encoder.layer:
        layer.train()._rates = (1e-9, 1e-9)
    for model in (fast, plain):
        torch.nn.functional.cross_entropy(model(rows), torch.from_numpy(rows.labels)).backward()
    gradients = [
        {name: p.grad for name, p in model.named_parameters()} for model in (fast, plain.model)
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_dropout_drops_its_rate_and_keeps_the_mean():
    dropped = bert.dropout(torch.ones(1001, 1001), 0.1)
    assert ((dropped == 0).float().mean().item(), dropped.mean().item()) == pytest.approx(
        (0.1, 1), abs=2e-3
    )


def test_analysis_arithmetic():
    assert nearest_scores(np.array([np.nan, 1, np.nan, np.nan, 4])).tolist() == [1, 1, 1, 4, 4]
    assert enrichment(np.array([3, 0, 0]), np.array([1, 2, 0])) == pytest.approx(
        np.log2([3.5 / 1.5, 0.5 / 2.5]).mean()
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dna")
    (folder / "new.fa").write_text(">=1+1\nacgtTATAAAAGacgt\n>b\nNNNN\n>c\n" + "ACGT" * 99)
    (folder / "motifs.txt").write_text("A\tone\nac*\n******\n")
    for name, start in (("exon", 0), ("intron", 90_000)):
        (folder / f"{name}.bed").write_text(f"chr1\t{start}\t{start + 50_000}\n")
    analyses = {
        "motifs": str(folder / "motifs.txt"),
        "regions": {n: str(folder / f"{n}.bed") for n in ("exon", "intron")},
    }
    config = tiny(
        folder,
        "dna",
        dna={
            "analyses": analyses,
            "label": {"new": {"file": str(folder / "new.fa"), "task": "one_motif"}},
        },
    )
    models = config["dna"]["models"]
    models["kmer"] = models["evolen"] | {"tokenizer": {"kind": "kmer"}, "kmer": 3}
    models["bpe"] = models["evolen"] | {"tokenizer": {"vocab_size": 48}}
    return folder, run_all(config)


def test_the_study_writes_its_tables_and_labels(study):
    folder, _ = study
    runs, (first, blank, long) = (
        rows_of(folder / "dna/runs.csv"),
        rows_of(folder / "dna/labelled/new.csv"),
    )
    assert (
        list(runs[0])[:6] == ["task", "model", "learning_rate", "seed", "dev_mcc", "test_mcc"]
        and len(runs) == 6
    )
    assert (blank["label"], blank["all_n"], long["cut_short"]) == ("", "True", "True")
    assert first["record"] == "'=1+1" and float(first["p_0"]) + float(
        first["p_1"]
    ) == pytest.approx(1, abs=1e-5)
    assert (
        0.5 < sum(float(row["chosen_share"]) for row in rows_of(folder / "dna/models.csv")) < 1.001
    )
    assert float(rows_of(folder / "dna/summary.csv")[0]["kmer_test_mcc"]) > 0.8
    assert float(rows_of(folder / "dna/motifs.csv")[0]["Perfect_Match_Rate"]) >= 20
    conservation = {
        row["category"]: float(row["mean"]) for row in rows_of(folder / "dna/token_phylop.csv")
    }
    assert conservation["conserved"] > conservation["neutral"] > conservation["accelerated"]
    assert {
        row["enrichment"]
        for row in rows_of(folder / "dna/enrichment.csv")
        if (row["region"], row["category"]) == ("intron", "neutral")
    } == {"0"}
    assert [
        row["kappa"] for row in rows_of(folder / "dna/bin_sizes.csv") if row["bin_size"] == "100"
    ] == ["1"]


def test_a_saved_model_gives_its_predictions_in_plain_transformers(study):
    folder, plan = study
    run = runs_of(plan, "finetune_encoder")[2].folder
    sequence = rows_of(next(folder.glob("sources/demo/dna/files/tasks/one_motif/test.csv")))[0][
        "sequence"
    ]
    ids = transformers.AutoTokenizer.from_pretrained(run / "model")(sequence, return_tensors="pt")[
        "input_ids"
    ]
    logits = transformers.AutoModelForSequenceClassification.from_pretrained(run / "model")(
        ids[:, :32]
    ).logits
    assert logits.softmax(1)[0, 1].item() == pytest.approx(
        float(rows_of(run / "predictions-test.csv")[0]["p1"]), abs=1e-5
    )
    assert (run / "results/hg38_evolen_binary_one_motif_1e-3_seed1/eval_results.json").exists()


def with_model(results, model, **dna):
    config = tiny(results, "dna", dna={"phylop": None, "seeds": [1], "baselines": False} | dna)
    config["dna"]["models"] = {"given": model}
    return config


def encoders(study):
    return {
        run.order["label"]: Path(run.folder, "model")
        for run in runs_of(study[1], "pretrain_encoder")
    }


def test_a_tokenizer_of_equal_size_from_another_model_is_refused(study, tmp_path):
    own = encoders(study)
    assert (
        len({len(DnaTokenizer(own[name], Reading()).vocabulary) for name in ("bpe", "evolen")}) == 1
    )
    with pytest.raises(InputError, match="their ids differ"):
        run_all(
            with_model(
                tmp_path,
                {
                    "checkpoint": str(own["bpe"]),
                    "tokenizer_file": str(own["evolen"] / "tokenizer.json"),
                },
            )
        )
    with pytest.raises(InputError, match="`kmer` must not be set"):
        run_all(with_model(tmp_path, {"checkpoint": str(own["bpe"]), "kmer": 3}))
    with pytest.raises(InputError, match="does the model need `kmer`"):
        run_all(with_model(tmp_path, str(own["kmer"])))


def test_another_architecture_with_a_vocab_txt_takes_the_plain_path(tmp_path):
    tokens = ["<cls>", "<pad>", "<eos>", "<unk>", "<mask>", *"ACGT"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    transformers.EsmTokenizer(str(tmp_path / "vocab.txt")).save_pretrained(tmp_path / "esm")
    config = transformers.EsmConfig(**SHAPE | {"vocab_size": 9}, pad_token_id=1, mask_token_id=4)
    transformers.EsmForMaskedLM(config).save_pretrained(tmp_path / "esm")
    run_all(with_model(tmp_path / "out", str(tmp_path / "esm")))
    (row,) = rows_of(tmp_path / "out/dna/runs.csv")
    (check,) = rows_of(tmp_path / "out/dna/data_checks.csv")
    assert (
        json.loads((tmp_path / "out" / row["folder"] / "model/config.json").read_text())[
            "model_type"
        ]
        == "esm"
    )
    assert (check["truncated_share"], check["unknown_share"]) == ("1", "0")


def test_all_real_tasks_run_in_their_own_layouts(shared, study, tmp_path):
    data = shared / "data/dna"
    (soft := tmp_path / "soft").mkdir()
    for file in (data / "GUE/mouse/0").iterdir():
        (soft / file.name).write_text(file.read_text().lower())
    model = str(encoders(study)["bpe"])
    run_all(with_model(tmp_path / "all", model, data=str(data), tasks=None))
    run_all(with_model(tmp_path / "lower", model, data=str(soft), tasks=None))
    runs = {row["task"]: row for row in rows_of(tmp_path / "all/dna/runs.csv")}
    assert len(runs) == 6
    assert (
        rows_of(tmp_path / "lower/dna/runs.csv")[0]["test_loss"] == runs["GUE/mouse/0"]["test_loss"]
    )
    for row in runs.values():
        true, said = np.loadtxt(
            tmp_path / "all" / row["folder"] / "predictions-test.csv", delimiter=",", skiprows=1
        ).T[:2]
        assert float(row["test_mcc"]) == pytest.approx(
            metrics.matthews_corrcoef(true, said), abs=1e-5
        )
    checks = {
        row["task"]: row["test_rows_in_train"]
        for row in rows_of(tmp_path / "all/dna/data_checks.csv")
    }
    assert checks["GUE/prom/prom_core_tata"] == "16"
    plan = plan_of(
        with_model(
            tmp_path / "all",
            model,
            data=str(data),
            tasks="GBM/human_ensembl_regulatory_small",
            baselines=True,
        )
    )
    assert compute(plan, *runs_of(plan, "score_baselines"))["length_test_mcc"] == pytest.approx(
        0.84, abs=0.01
    )


def test_pre_training_gives_the_same_ordinary_checkpoint_on_two_ranks_as_on_one(tmp_path):
    # AdamW's usual epsilon would turn rounding in a gradient near zero into a whole step.
    dna = {"models": {"evolen": {"pretraining": {"learning_rate": 1e-2, "epsilon": 1e-3}}}}
    one, two = (plan_of(tiny(tmp_path / n, "dna", dna=dna, pack_tokens=700)) for n in "12")
    compute(one, alone := runs_of(one, "pretrain_encoder")[0])
    folder = prepare(two, *runs_of(two, "pretrain_encoder"))
    torchrun = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    assert launch(folder, *torchrun).wait() == 0
    (first, _), (second, loading) = (
        transformers.AutoModelForMaskedLM.from_pretrained(own / "model", output_loading_info=True)
        for own in (alone.folder, folder)
    )
    assert not loading["missing_keys"]
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=1e-6, rtol=1e-4)
