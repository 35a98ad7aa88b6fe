"""Tasks, models and ways of tuning beyond split classification, each on a planted signal."""

import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers

import own_code
from snakelm.dna.data.genome import reverse_complement
from snakelm.dna.settings import Reading, TokenizerRun
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.dna.tokens.vocabulary import make_tokenizer
from snakelm.errors import SnakelmError
from snakelm.runtime.store import read_result
from support import run_all

pytestmark = pytest.mark.xdist_group("dna_kinds")
MOTIFS = "TATAAAAG", "GGGGCGGG"
K = 4


def planted(draws, present, length=40, start=0):
    bases = draws.choices("ACGT", k=length)
    for slot, (motif, is_there) in enumerate(zip(MOTIFS, present, strict=False)):
        at = start + 20 * slot + draws.randrange(12)
        bases[at : at + 8] = motif if is_there else bases[at : at + 8]
    return "".join(bases)


def write_table(file, header, row_of, rows=500):
    draws = random.Random(0)
    lines = [
        header,
        *(row_of(draws, draws.random() < 0.5, draws.random() < 0.5) for _ in range(rows)),
    ]
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return file


def one_motif(folder, rows=500, **where):
    def row(draws, has, _):
        return planted(draws, [has], **where), "no yes".split()[has]

    return write_table(folder / "tasks/motif.tsv", ["seq", "label"], row, rows)


def with_kmers(folder, model):
    model.save_pretrained(folder)
    make_tokenizer(TokenizerRun(kind="kmer", kmer=K), {}).save(str(folder / "tokenizer.json"))
    DnaTokenizer(folder, Reading()).save(folder)
    return {"checkpoint": str(folder), "kmer": K}


@pytest.fixture(scope="module")
def vocabulary():
    return make_tokenizer(TokenizerRun(kind="kmer", kmer=K), {}).get_vocab_size()


@pytest.fixture(scope="module")
def bert(tmp_path_factory, vocabulary):
    shape = {"hidden_size": 96, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=vocabulary, num_hidden_layers=1, **shape)
    transformers.set_seed(0)
    model = transformers.BertForMaskedLM(config)
    # In place of pre-training: the first token takes in the mean of all, which outweighs its own.
    attention = model.bert.encoder.layer[0].attention
    scales = {"self.query": 0, "self.key": 0, "self.value": 1, "output.dense": 30}
    for part, scale in scales.items():
        attention.get_submodule(part).weight.data.zero_().fill_diagonal_(scale)
    model.bert.embeddings.position_embeddings.weight.data.zero_()
    return with_kmers(tmp_path_factory.mktemp("bert"), model)


def study(folder, models, **dna):
    dna = {"data": str(folder / "tasks"), "models": models, "learning_rates": [3e-3]} | dna
    dna = {
        "epochs": 6,
        "batch_size": 25,
        "warmup_steps": 5,
        "max_tokens": 48,
        "baselines": False,
    } | dna
    run_all({"results": str(folder), "device": "cpu", "wandb": {"mode": "disabled"}, "dna": dna})
    return pd.read_csv(folder / "dna/runs.csv")


def require_same_alone(folder, task, **options):
    """The export, moved elsewhere and given raw bases, against the run's own predictions."""
    selected = folder / "dna/selected" / task
    alone = shutil.copytree(selected / "model", folder / f"alone-{task}")
    ours = pd.read_csv(folder / read_result(selected)["summary"]["run"] / "predictions-test.csv")
    sequences = pd.read_parquet(folder / f"dna/tasks/{task}/tables/test.parquet").sequence0
    names = json.loads((alone / "config.json").read_text())["id2label"].values()
    predict = transformers.pipeline("text-classification", str(alone), top_k=None, **options)
    theirs = [{one["label"]: one["score"] for one in row} for row in predict(list(sequences))]
    np.testing.assert_allclose(
        pd.DataFrame(theirs)[list(names)], ours.iloc[:, -len(names) :], 1e-4, 1e-4
    )
    return (alone / "README.md").read_text()


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, bert):
    folder, draws = tmp_path_factory.mktemp("kinds"), random.Random(1)

    def activity(draws, first, second):
        return planted(draws, [first, second]), 1000 + 60 * first + 30 * second + draws.gauss(0, 3)

    write_table(folder / "tasks/mpra.tsv", ["Sequence", "Activity"], activity)
    write_table(
        folder / "tasks/marks.tsv",
        ["tata", "seq", "gc"],
        lambda d, a, b: (int(a), planted(d, [a, b]), int(b)),
    )
    present = [draws.random() < 0.5 for _ in range(500)]
    peaks = [planted(draws, [has]) for has in present]
    strands = [peak if n % 3 else reverse_complement(peak) for n, peak in enumerate(peaks)]
    (folder / "genome.fa").write_text(
        "".join(f">chr{n}\n{''.join(strands[n::10])}\n" for n in range(10))
    )
    (folder / "tasks/peaks.bed").write_text(
        "".join(
            f"chr{n % 10}\t{n // 10 * 40}\t{n // 10 * 40 + 40}"
            f"\t{int(has)}\t0\t{'+' if n % 3 else '-'}\n"
            for n, has in enumerate(present)
        )
    )
    number = next(n for n, has in enumerate(present) if has and n % 3 and n > 10)
    at = number // 10 * 40 + peaks[number].index(MOTIFS[0]) + 1
    (folder / "v.vcf").write_text(
        f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\n"
        f"chr{number % 10}\t{at + 2}\t.\tTAAA\tCGCG,TAAA\n"
    )
    reference = planted(draws, [True, False])
    (folder / "v.csv").write_text(f"REF,ALT\n{reference},{reference.replace('TATAAA', 'TCGCGA')}\n")
    label = {"vcf": {"file": str(folder / "v.vcf"), "task": "peaks"}}
    label["table"] = {"file": str(folder / "v.csv"), "task": "mpra"}
    return folder, study(
        folder, {"b": bert}, genome=str(folder / "genome.fa"), label=label, baselines=True
    )


def test_each_kind_of_task_is_recognised_learnt_and_compared_with_its_baseline(kinds):
    folder, runs = kinds[0], kinds[1].set_index("task")
    assert dict(runs.metric) == {"marks": "auroc", "mpra": "spearman", "peaks": "mcc"}
    assert runs.test_auroc["marks"] > 0.9 and runs.test_mcc["peaks"] > 0.7
    assert runs.test_spearman["mpra"] > 0.75 and runs.test_rmse["mpra"] < 20
    summary = pd.read_csv(folder / "dna/summary.csv")
    assert (summary.kmer_test_score > 0.8).all() and (summary.length_test_score <= 0.5).all()
    assert (summary.test_score_low <= summary.test_score).all()
    beaten = ", ".join(summary.task[summary.kmer_test_score >= summary.test_score])
    assert (
        f"beats the k-mer baseline on {beaten}." in read_result(folder / "dna")["summary"]["answer"]
    )


@pytest.mark.parametrize("task", ["marks", "mpra", "peaks"])
def test_an_export_gives_our_predictions_on_raw_bases(kinds, task):
    assert f"<code>{task}</code>" in require_same_alone(kinds[0], task)


def test_the_planted_motif_stands_out_and_a_variant_in_it_lowers_the_prediction(kinds):
    folder = kinds[0] / "dna"
    for _, bases in pd.read_csv(folder / "explained/peaks/mutagenesis.csv").groupby("test_row"):
        at, scores = "".join(bases.base).index(MOTIFS[0]), bases.score.to_numpy()
        assert (
            at <= scores.argmax() < at + 8 and scores[at : at + 8].sum() > scores.clip(0).sum() / 2
        )
    broken, same = pd.read_csv(folder / "labelled/vcf.csv").effect_1
    assert broken < -0.3 and same == pytest.approx(0, abs=1e-6)
    assert pd.read_csv(folder / "labelled/table.csv").effect_Activity[0] < -20


def test_a_probe_and_adapters_find_the_motif_and_fold_into_cross_validation(tmp_path, bert):
    one_motif(tmp_path)
    runs = study(
        tmp_path, {"b": bert}, tuning="lora,probe", folds=3, mutagenesis=0, learning_rates=[1e-2]
    )
    assert (runs.groupby("model").test_auroc.mean()[["b+lora", "b+probe"]] > 0.85).all()
    folds = [pd.read_parquet(f) for f in tmp_path.glob("dna/tasks/motif/fold*/tables/test.parquet")]
    assert len(folds) == 3 and pd.concat(folds).sequence0.nunique() == 500
    assert np.load(tmp_path / "dna/embedded/motif/fold1/b/embeddings/test.npy").shape[1] == 96
    start, tuned = (
        transformers.AutoModel.from_pretrained(folder)
        for folder in (bert["checkpoint"], tmp_path / runs.folder[0] / "model")
    )
    assert start.embeddings.word_embeddings.weight.equal(tuned.embeddings.word_embeddings.weight)


def test_windows_see_a_motif_that_cutting_loses_and_strands_get_one_answer(tmp_path, bert):
    one_motif(tmp_path, 1500, length=70, start=50)
    sequence = planted(random.Random(3), [True], 70, 50)
    (tmp_path / "new.fa").write_text(f">a\n{sequence}\n>b\n{reverse_complement(sequence)}\n")
    assert study(tmp_path, {"b": bert}, max_tokens=32, epochs=1, mutagenesis=0).test_auroc[0] < 0.75
    assert "rows are cut short: motif under b (100%)" in (tmp_path / "report.html").read_text()
    require_same_alone(tmp_path, "motif")
    label = {"new": {"file": str(tmp_path / "new.fa"), "task": "motif"}}
    more = {
        "epochs": 3,
        "mutagenesis": 0,
        "long_sequences": "windows",
        "both_strands": True,
        "label": label,
    }
    assert study(tmp_path, {"b": bert}, max_tokens=32, **more).test_auroc[0] > 0.85
    forward, reverse = pd.read_csv(tmp_path / "dna/labelled/new.csv").p_yes
    assert forward == pytest.approx(reverse, abs=1e-5)


def test_a_decoder_predicts_measurements_in_their_own_units(tmp_path, vocabulary):
    shape = {"n_embd": 32, "n_layer": 1, "n_head": 2, "bos_token_id": None, "eos_token_id": None}
    config = transformers.GPT2Config(vocab_size=vocabulary, n_positions=48, **shape)
    model = with_kmers(tmp_path / "gpt", transformers.GPT2LMHeadModel(config))
    write_table(
        tmp_path / "tasks/level.tsv",
        ["seq", "y"],
        lambda d, a, _: (planted(d, [a]), 50 + 9 * a + d.random()),
    )
    assert study(tmp_path, {"g": model}, mutagenesis=0).test_r2[0] > 0.5
    require_same_alone(tmp_path, "level", trust_remote_code=True)
    with pytest.raises(SnakelmError, match="cannot classify 60 tokens here"):
        study(tmp_path, {"g": model}, max_tokens=60)


@pytest.mark.parametrize("tuning", ["full", "probe"])
def test_a_model_with_its_own_code_runs_only_when_trusted(tmp_path, tuning):
    transformers.set_seed(0)
    own_code.FilterClassifier(own_code.FilterConfig(vocab_size=8)).save_pretrained(
        model := tmp_path / "m"
    )
    shutil.copyfile(own_code.__file__, model / "own_code.py")
    classes = {
        "Config": "FilterConfig",
        "Model": "Filter",
        "ModelForSequenceClassification": "FilterClassifier",
    }
    mapped = {"auto_map": {f"Auto{auto}": f"own_code.{name}" for auto, name in classes.items()}}
    (model / "config.json").write_text(
        json.dumps(json.loads((model / "config.json").read_text()) | mapped)
    )
    tokenizer = {"auto_map": {"AutoTokenizer": ["own_code.LetterTokenizer", None]}}
    (model / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    write_table(
        tmp_path / "tasks/motif.tsv",
        ["seq", "label"],
        lambda d, a, b: (planted(d, [a], 30 + 9 * b), int(a)),
    )
    with pytest.raises(SnakelmError, match="set `trust_remote_code: true`"):
        study(tmp_path, {"h": str(model)})
    trusted = {"h": {"checkpoint": str(model), "trust_remote_code": True}}
    assert study(tmp_path, trusted, tuning=tuning, mutagenesis=0).test_auroc[0] > 0.85
    assert "trust_remote_code=True" in require_same_alone(tmp_path, "motif", trust_remote_code=True)
