"""What a Snakemake user would try, on a project that `snakelm init` laid out."""

import json
import re
import shutil
import subprocess

import pytest
import transformers

from snakelm.dna.settings import TokenizerRun
from snakelm.dna.tokens.vocabulary import make_tokenizer
from snakelm.runtime.invocation import lock_study
from snakelm.runtime.job import sole_writer
from support import DELTA, job_counts, rows_of, snakelm, snakemake

pytestmark = pytest.mark.xdist_group("use")
RUN = "out/dna/runs/a/b/bert/lr0.001/seed1"
CONFIG = {
    "results": "out",
    "device": "cpu",
    "wandb": {"mode": "disabled"},
    "dna": {"data": "tasks", "models": {"bert": {"checkpoint": "bert", "kmer": 1}}, "epochs": 1}
    | {
        "learning_rates": "1e-3",
        "seeds": [1],
        "baselines": False,
        "max_tokens": 8,
        "mutagenesis": 0,
    },
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    assert snakelm("init", folder)[0] == 0
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=9, num_hidden_layers=1, **shape)
    transformers.BertForMaskedLM(config).save_pretrained(folder / "bert")
    make_tokenizer(TokenizerRun(kind="kmer", kmer=1), {}).save(str(folder / "bert/tokenizer.json"))
    (task := folder / "tasks/a/b").mkdir(parents=True)
    for split in ("train", "dev", "test"):
        (task / f"{split}.csv").write_text("sequence,label\n" + "ACGT,0\nGGCC,1\n" * 4)
    (folder / "my.json").write_text(json.dumps(CONFIG))
    run(folder)
    return folder


@pytest.fixture
def project(finished, tmp_path):
    subprocess.run(["cp", "-a", finished, tmp_path / "moved"], check=True)
    return tmp_path / "moved"


def run(folder, *arguments):
    status, output = snakemake(*arguments, "--configfile", "my.json", cwd=folder)
    assert status == 0, output
    return output


def trained(output):
    return output.count("dev MCC")


def stored(folder, stage="finetune_encoder"):
    return sorted(folder.glob(f"out/store/{stage}/*"))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_table_as_the_target_follows_the_config_and_an_undone_change_trains_nothing(project):
    (project / "tasks/a/b/train.csv").touch()
    assert "Nothing to be done" in run(project)
    output = run(project, "out/dna/runs.csv", "--config", "dna={seeds: [1, 7]}")
    assert job_counts(output) == {"finetune_encoder": 1, "tabulate_dna": 1}
    assert [row["seed"] for row in rows_of(project / "out/dna/runs.csv")] == ["1", "7"]
    shutil.rmtree(project / ".snakemake")
    assert not trained(run(project, "out/dna/runs.csv"))
    assert len(rows_of(project / "out/dna/runs.csv")) == 1


def test_a_changed_setting_reruns_once_also_without_snakemakes_records(project):
    longer = "--config", "dna={epochs: 2}"
    assert f"{RUN}/result.json" in run(project, "--list-params-changes", *longer)
    assert re.search(rf"{RUN}/model\t.*update pending", run(project, "--summary", *longer))
    shutil.rmtree(project / ".snakemake")
    output = run(project, "--until", "finetune_encoder", "--no-hooks", *longer)
    assert trained(output) == 1 and job_counts(output) == {"finetune_encoder": 1}
    assert "finetune_encoder" not in job_counts(run(project, "-n", *longer))
    assert not trained(run(project, f"{RUN}/model")) and len(stored(project)) == 2
    assert json.loads((project / RUN / "result.json").read_text())["settings"]["epochs"] == 1


@pytest.mark.parametrize("forcing", [("-R", "finetune_encoder"), ("--force", f"{RUN}/model")])
def test_forcing_computes_again_and_sets_the_earlier_run_aside(project, forcing):
    assert trained(run(project, *forcing, "--no-hooks", "--until", "finetune_encoder")) == 1
    current, earlier = stored(project)
    assert "replaced" in earlier.name and (earlier / "model/model.safetensors").exists()
    assert trained((earlier / "stage.log").read_text()) == 1
    assert (project / RUN / "model/config.json").samefile(current / "model/config.json")


def test_deleted_outputs_and_an_upstream_rerun_with_the_same_bytes_train_nothing(project):
    run(project, "--delete-all-output")
    assert not (project / RUN / "model").exists() and not (project / "out/report.html").exists()
    edit(project / "workflow/scripts/dna/encode_task.py", "SHARE = 0.3", "SHARE = 0.4")
    assert not trained(run(project)) and len(stored(project, "encode_task")) == 2
    assert (project / "out/dna/selected/a/b/model/model.safetensors").exists()


def test_the_graph_has_a_box_for_each_run_and_resources_reach_a_pack(project):
    seeds = "--config", "dna={seeds: [2, 3, 4, 5, 6, 7]}"
    assert run(project, "--dag", *seeds).count('label = "finetune_encoder') == 6
    hours = "--set-resources", "finetune_encoder:runtime=120"
    assert "dna: 1 SLURM jobs, 4 GPU-hours" in run(project, "-n", *DELTA, *seeds, *hours)


def test_a_second_snakemake_on_the_same_results_is_refused(project):
    with lock_study(str(project / "out"), "dna"):
        status, output = snakemake("--configfile", "my.json", "-F", cwd=project)
        assert "Nothing to be done" in run(project, "-n")
    assert status == 1 and "Another Snakemake is running the dna study" in output
    assert "Traceback" not in output and len(stored(project)) == 1


def test_a_config_cannot_name_a_model_that_it_would_replace(project):
    own = f"dna={{models: {{bert: {{checkpoint: {RUN}/model}}}}}}"
    status, output = snakemake("--configfile", "my.json", "--config", own, cwd=project)
    assert status == 1 and "would replace" in output and (project / RUN / "model").exists()


def test_keep_covers_finished_and_unfinished_runs(project):
    run(project, "--until", "finetune_encoder", "--config", "dna={seeds: [2]}")
    (stored(project)[1] / "result.json").unlink()
    shutil.rmtree(project / RUN.replace("seed1", "seed2"))
    edit(project / "workflow/scripts/dna/finetune_encoder.py", "EVERY = 10", "EVERY = 20")
    assert "finetune_encoder" in job_counts(run(project, "-n"))
    keep = "keep", "--reason", "fewer lines", "--configfile", "my.json"
    assert snakelm(*keep, cwd=project) == (0, "finetune_encoder: 2 runs kept\n")
    assert job_counts(run(project, "--config", "dna={seeds: [1, 2]}"))["finetune_encoder"] == 1
    assert len(stored(project)) == 2
    assert [row["kept_after"] for row in rows_of(project / "out/usage.csv")].count(
        "fewer lines"
    ) == 2


def test_prune_removes_only_what_no_config_reaches_or_names_and_nothing_in_use(project):
    def prune(*config, answer="y\n"):
        arguments = "--configfile", "my.json", *["--config"] * bool(config), *config
        return snakelm("prune", *arguments, answer=answer, cwd=project)[1]

    (first,), other_seed = stored(project), "dna={seeds: [2]}"
    assert "Nothing to remove" in prune()
    assert "dev/mcc" in prune(other_seed, answer="") and stored(project) == [first]
    for model in (first / "model", f"{RUN}/model"):
        named = f"dna={{seeds: [2], models: {{next: {{checkpoint: {model}, kmer: 1}}}}}}"
        assert "finetune_encoder" not in prune(named, answer="")
    (first / "result.json").rename(first / "hidden")
    with sole_writer(first, "cpu"):
        assert "is in use" in prune(other_seed)
    (first / "hidden").rename(first / "result.json")
    prune(other_seed)
    assert not stored(project) and not (project / RUN / "model").exists()
    states = snakelm("status", "--configfile", "my.json", cwd=project)[1]
    assert [line.split()[0] for line in states.splitlines()] == ["finished"] * 3 + ["waiting"]
