"""Models whose layers the trainer does not know, and adapters."""

import asyncio
import json
import shutil

import pytest
import torch
import transformers

from naive_grpo import gradient_of, naive_loss, padded, plain_model, random_episodes, scored
from snakelm.errors import InputError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.embedded import EmbeddedEngine
from snakelm.llm.engine import Sampling, gather
from snakelm.llm.models import check_policy, load_tokenizer
from snakelm.train.episodes import Segment
from support import compute, lines_of, plan_of, runs_of
from test_environments import config_of
from test_grpo import ADVANTAGES, learner_of

SHAPE = {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2}
SHAPE |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.1}
WINDOWED = {"sliding_window": 16, "head_dim": 32}
KINDS = {
    "gemma2": (
        "gemma2",
        WINDOWED | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 2.0},
    ),
    "gemma3": ("gemma3_text", WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}),
    "mistral": ("mistral", {"sliding_window": None}),
    "mistral_windowed": ("mistral", WINDOWED),
    "mixtral": ("mixtral", {"num_local_experts": 2}),
    "phi": ("phi", {"resid_pdrop": 0.3}),
    "phi3": ("phi3", {}),
    "qwen3": ("qwen3", {"head_dim": 32}),
}


def write_model(folder, tiny_model, kind):
    tokenizer, (name, own) = load_tokenizer(tiny_model), KINDS[kind]
    ids = {"eos_token_id": 1, "pad_token_id": 1, "bos_token_id": None, "vocab_size": len(tokenizer)}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **SHAPE | ids | own)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def as_plain(folder):
    model = plain_model(folder)
    model.set_attn_implementation("eager")
    return model


def logprobs_of(model, segment):
    ids, real, *_ = padded([segment])
    return scored(model, ids, real)[0][0, torch.tensor(segment.trained) - 1].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_loss_gradient_samples_and_export_are_those_of_plain_transformers(
    tiny_model, tmp_path, kind
):
    folder = write_model(tmp_path / "start", tiny_model, kind)
    execution = {"recompute_activations": True}
    learner, model = (
        learner_of(folder, execution, max_grad_norm=1e9, learning_rate=1e-2),
        as_plain(folder),
    )
    episodes = random_episodes(model, 6, noise=0.5)
    (expected := naive_loss(model, episodes, ADVANTAGES, learner.settings)).backward()

    metrics, gradients = gradient_of(learner, episodes, ADVANTAGES)

    assert metrics["loss"] == pytest.approx(expected.item(), abs=1e-5)
    for name, weight in model.named_parameters():
        torch.testing.assert_close(gradients[name], weight.grad, atol=2e-5, rtol=1e-3)
    policy, prompts = learner.policy, [[7, 8, 9] * length for length in (1, 9, 4)]
    policy.export(tmp_path / "trained")
    engine = EmbeddedEngine(policy.current_lm(), policy.format, 100)
    asked = (engine.generate(p, Sampling(20 - 5 * n, 1.0, n)) for n, p in enumerate(prompts))
    for prompt, reply in zip(prompts, asyncio.run(gather(asked)), strict=True):
        (segment := Segment(prompt)).add_reply(reply)
        exported = logprobs_of(as_plain(tmp_path / "trained"), segment)
        assert reply.logprobs == pytest.approx(exported, abs=1e-4)


@pytest.mark.parametrize("kind", ["qwen3", "phi"])
def test_adapters_train_alone_are_merged_and_leave_their_own_reference(tiny_model, tmp_path, kind):
    folder = write_model(tmp_path / "start", tiny_model, kind)
    learner = learner_of(folder, lora={"rank": 4}, kl_weight=0.3, learning_rate=1e-2)
    episodes = random_episodes(start := as_plain(folder), 6, noise=0.5)
    metrics, gradients = gradient_of(learner, episodes, ADVANTAGES)
    assert metrics["kl_loss"] == 0 and all(".lora_" in name for name in gradients)
    learner.policy.export(tmp_path / "merged")
    merged = as_plain(tmp_path / "merged")
    assert torch.equal(merged.lm_head.weight, start.lm_head.weight)
    expected = naive_loss(merged, episodes, ADVANTAGES, learner.settings, start)
    metrics = learner.update(episodes, ADVANTAGES, check=False)
    assert metrics["kl_loss"] > 0.01
    assert metrics["loss"] == pytest.approx(expected.item(), abs=1e-4)


@pytest.mark.vllm
def test_vllm_samples_from_a_gemma_with_adapters_as_they_train(tiny_model, tmp_path, vllm):
    model = write_model(tmp_path / "gemma", tiny_model, "gemma3")
    changes = {"model": str(model), "lora": {"rank": 4}, "learning_rate": 1e-2, "entropy_bonus": 1}
    plan = plan_of(config_of(tmp_path, **changes) | {"engine": "vllm", "vllm": {"command": vllm}})
    (run,) = runs_of(plan, "train_agent")
    compute(plan, run)
    steps = lines_of(run.folder / "metrics.jsonl")[1:3]
    assert max(step["actor/logprob_gap"] for step in steps) < 1e-4
    assert steps[0]["actor/entropy"] != pytest.approx(steps[1]["actor/entropy"], abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "t5"}, "not a decoder of text"),
        ({"model_type": "bert"}, "not a decoder of text"),
        ({"model_type": "mamba"}, "forward pass takes no"),
        ({"model_type": "homemade"}, "not a model whose code transformers has"),
        ({"quantization_config": {"quant_method": "awq"}}, "is quantised"),
        ({"max_position_embeddings": 64}, "has 64 positions"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused(tiny_model, tmp_path, changes, cause):
    file = shutil.copytree(tiny_model, tmp_path / "model") / "config.json"
    file.write_text(json.dumps({"model_type": "llama"} | changes))
    with pytest.raises(InputError, match=cause):
        check_policy(file.parent, 100, "vllm")


def test_a_template_without_a_system_role_gets_that_text_from_the_user(tiny_model):
    tokenizer = load_tokenizer(tiny_model)
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    tokenizer.chat_template = refusal + tokenizer.chat_template
    messages = [{"role": "system", "content": "Shop"}, {"role": "user", "content": "lamp"}]
    assert "user\nShop\n\nlamp<" in tokenizer.decode(ChatFormat(tokenizer).prompt(messages))
