"""The CUDA paths, on random weights. These need no network or W&B."""

import random
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file

from naive_grpo import gradient_of, naive_loss, plain_model, random_episodes
from snakelm.dna.data.rows import Rows
from snakelm.dna.models.classifier import load_classifier
from snakelm.llm.torch_device import torch_device
from snakelm.llm.vllm_engine import VllmEngine
from snakelm.rl.grpo import GrpoLearner
from snakelm.rl.settings import Grpo
from snakelm.runtime.execution import Execution
from snakelm.runtime.fast_paths import take_outcomes
from snakelm.runtime.store import read_result
from snakelm.train.attention import TreeLayout
from snakelm.train.ranks import Ranks
from support import compute, lines_of, plan_of, rows_of, run_all, runs_of, tiny

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
    # The compiler causes this warning and hides it, which fails where warnings are errors.
    pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf"),
]


def require_float32_gradient(folder, **execution):
    """Of episodes that fill several blocks and several packs."""
    ranks, advantages = Ranks(torch_device("cuda")), [1.0, -1.0, 0.5, 2.0] * 4
    learner = GrpoLearner.load(folder, Grpo(), ranks, Execution(pack_tokens=500, **execution))
    model = plain_model(folder).cuda()
    episodes = random_episodes(model, 16, noise=0)
    naive_loss(model, episodes, advantages, learner.settings).backward()
    _, gradients = gradient_of(learner, episodes, advantages)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    for name, weight in model.named_parameters():
        assert (gradients[name] - weight.grad).norm() < 0.1 * weight.grad.norm(), name
    return take_outcomes()


def test_adapters_learn_beside_bfloat16_weights(tiny_model):
    pytest.importorskip("peft")
    settings = Grpo(lora={"rank": 4}, kl_weight=0.1, learning_rate=1e-2)
    learner = GrpoLearner.load(tiny_model, settings, Ranks(torch_device("cuda")), Execution())
    episodes = random_episodes(plain_model(tiny_model), 4, noise=0)
    before, after = (learner.update(episodes, [1, -1, 1, 1], check=False) for _ in "12")
    assert before["kl_loss"] < 1e-3 < after["kl_loss"]


@pytest.mark.xdist_group("compiled")
@pytest.mark.parametrize("recompute", [False, True])
def test_compiled_layers_give_the_float32_gradient(tiny_model, recompute):
    outcomes = require_float32_gradient(tiny_model, recompute_activations=recompute)
    assert outcomes == {"compiled_layers": "taken"}


def test_plain_layers_give_the_float32_gradient(tiny_model):
    assert require_float32_gradient(tiny_model, fast_paths=False) == {}


@pytest.mark.xdist_group("compiled")
def test_compiled_layers_that_differ_are_reported_and_not_taken(tiny_model, monkeypatch):
    right = TreeLayout.of

    def seeing_only_itself(pack):
        return right(replace(pack, ends=torch.arange(len(pack.ends)).cuda() + 1))

    monkeypatch.setattr(TreeLayout, "of", seeing_only_itself)
    assert "not taken (Differs" in require_float32_gradient(tiny_model)["compiled_layers"]


def finished(folder, stage, study, **changes):
    plan = plan_of(tiny(folder, study, device="cuda", **changes))
    run = runs_of(plan, stage)[0]
    compute(plan, run)
    return run.folder, read_result(run.folder)["attempts"][0]["fast_paths"]


def test_graphs_give_the_weights_of_plain_steps(tmp_path):
    dna = {"seeds": [1], "epochs": 3, "warmup_steps": 4, "tested_epoch": "last"}
    (fast, outcomes), (plain, _) = (
        finished(tmp_path / str(on), "finetune_encoder", "dna", dna=dna, fast_paths=on)
        for on in (True, False)
    )
    assert outcomes == {"cuda_graphs": "taken"}
    weights = [load_file(run / "model/model.safetensors") for run in (fast, plain)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-3)


@pytest.mark.vllm
@pytest.mark.parametrize("broken", [False, True])
def test_weights_reach_vllm_through_the_gpu_or_else_by_file(vllm, tmp_path, monkeypatch, broken):
    """At this rate, weights of the step before would fail the check of log-probabilities."""
    if broken:
        copy = VllmEngine.copy_weights
        monkeypatch.setattr(VllmEngine, "copy_weights", lambda self, all: copy(self, all[:-1]))
    shop = {"filters": ["nofilter"], "warm_start": None, "learning_rate": 1e-2, "entropy_bonus": 1}
    shop |= {"steps": 4, "max_turns": 2, "early_stops": False, "validate_every": 2}
    # A fixed cache, since other tests change the free memory while vLLM measures it.
    server = {"arguments": ["--enforce-eager", "--kv-cache-memory-bytes", "1G"]}
    server |= {"command": vllm, "gpu_memory_beside_trainer": 0.05}
    folder, outcomes = finished(tmp_path, "train_shopper", "webshop", vllm=server, webshop=shop)
    assert outcomes["weights_through_gpu"].startswith("not taken" if broken else "taken")
    steps = [row for row in lines_of(folder / "metrics.jsonl") if "actor/logprob_gap" in row]
    assert len(steps) == 4 and max(row["actor/logprob_gap"] for row in steps) < 0.03
    assert all(row["timing_s/send_weights"] > 0 for row in steps)


def test_the_fast_bert_gives_its_cpu_logits(tmp_path):
    transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=64, num_hidden_layers=2)
    ).save_pretrained(tmp_path)
    model, draws = (
        load_classifier(tmp_path, {"classes": ["a", "b"], "pad_id": 0}, False).eval(),
        random.Random(0),
    )
    rows = Rows.of([draws.choices(range(1, 64), k=k) for k in (7, 1, 90, 33)], [0] * 4)
    expected = model(rows)
    with torch.autocast("cuda", torch.bfloat16):
        torch.testing.assert_close(model.cuda()(rows).float().cpu(), expected, atol=0.05, rtol=0.05)


@pytest.mark.parametrize("table", ["dna/runs.csv", "webshop/runs.csv"])
def test_a_tiny_study_runs_on_the_gpu(tmp_path, table):
    config = tiny(tmp_path, table.partition("/")[0], device="cuda", engine="embedded")
    # The baselines take no GPU, and need a newer scikit-learn than a GPU image may have.
    config.get("dna", {})["baselines"] = False
    run_all(config)
    assert len(rows_of(tmp_path / table)) == 2
