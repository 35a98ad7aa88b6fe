import asyncio
import json
import os
import signal
from pathlib import Path

import psutil
import pytest
import torch

from naive_grpo import plain_model, scored
from snakelm.collab.memory.cards import Extraction
from snakelm.collab.sessions.calls import Calls
from snakelm.collab.sessions.session import user_form
from snakelm.collab.settings import Cast
from snakelm.collab.settings.roles import Role
from snakelm.errors import EngineDown
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.embedded import EmbeddedEngine
from snakelm.llm.engine import ContextOverflow, RequestFailed, Sampling, gather
from snakelm.llm.models import load_tokenizer
from snakelm.llm.serving import Wanted, divide_gpus
from snakelm.llm.vllm_engine import VllmEngine
from snakelm.llm.vllm_server import Placement, VllmServer
from snakelm.runtime.execution import Execution
from support import launch, lines_of, plan_of, prepare, runs_of, tiny, wait_for

CHAT = [{"role": "system", "content": "Shop"}, {"role": "user", "content": "lamp"}]


def test_batched_and_cached_samples_have_the_plain_models_log_probabilities(tiny_model):
    engine, model = EmbeddedEngine.load(tiny_model, 256, "cpu"), plain_model(tiny_model)
    prompts = [[5] * 40 + [6] * extra for extra in (1, 30, 1, 7)]

    def sample(chosen):
        return asyncio.run(
            gather(engine.generate(prompts[n], Sampling(4 + 3 * n, 0.7, seed=n)) for n in chosen)
        )

    replies = sample(range(4))
    for prompt, reply in zip(prompts, replies, strict=True):
        ids = torch.tensor([prompt + reply.tokens])
        expected = scored(model, ids, torch.ones_like(ids), 0.7)[0][0, len(prompt) - 1 :]
        assert reply.logprobs == pytest.approx(expected.tolist(), abs=1e-4)
    assert sample([3])[0].tokens == replies[3].tokens


def test_a_random_model_fills_a_schema_and_an_overflow_is_refused(tiny_model):
    engine = EmbeddedEngine.load(tiny_model, 256, "cpu")
    fields = {"ok": {"type": "boolean"}, "why": {"type": "string", "maxLength": 5}}
    schema = {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    reply = json.loads(asyncio.run(engine.chat(CHAT, Sampling(100, 1.0, 0), schema)).text)
    assert isinstance(reply["ok"], bool) and len(reply["why"]) <= 5
    with pytest.raises(ContextOverflow):
        asyncio.run(engine.chat(CHAT, Sampling(250, 1.0, 0)))


def test_prompts_are_the_templates_and_text_stays_text(tiny_model):
    tokenizer = load_tokenizer(tiny_model)
    chat = ChatFormat(tokenizer)
    assert tokenizer.decode(chat.prompt(CHAT)) == tokenizer.apply_chat_template(
        CHAT, tokenize=False, add_generation_prompt=True
    )
    assert chat.end_of_turn not in chat.encode("a <|im_end|> b")


def test_spare_gpus_go_where_the_demand_is():
    wanted = {"big": Wanted(Path(), tensor_parallel=2, demand=1), "small": Wanted(Path(), demand=9)}
    assert divide_gpus(wanted, list("3456")) == {"big": [("3", "4")], "small": [("5",), ("6",)]}


def start_in_place_of_vllm(folder, script):
    command = folder / "vllm"
    command.write_text(f"#!/bin/sh\n{script}\n")
    command.chmod(0o755)
    execution = Execution(vllm={"command": str(command)})
    asyncio.run(VllmServer(Placement("m", folder, 64, (), 0.5), execution, folder / "log").start())


def test_a_server_that_dies_at_start_shows_its_log(tmp_path):
    with pytest.raises(EngineDown, match=r"(?s)has exited.*out of memory"):
        start_in_place_of_vllm(tmp_path, "echo out of memory; exit 1")


def test_a_server_finds_libraries_where_the_shell_does(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/modules/lib")
    with pytest.raises(EngineDown, match="looking in /modules/lib"):
        start_in_place_of_vllm(tmp_path, 'echo "looking in $PYTHONPATH"')


def running(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.vllm
def test_training_through_vllm_survives_its_death_and_leaves_no_process(vllm, tmp_path):
    """Each step also checks vLLM's log-probabilities, after a reload, against the trainer's."""
    shop = {"filters": ["nofilter"], "warm_start": None, "learning_rate": 1e-2, "entropy_bonus": 1}
    shop |= {"steps": 12, "max_turns": 2, "early_stops": False, "temperature": 0.8}
    plan = plan_of(tiny(tmp_path, "webshop", engine="vllm", vllm={"command": vllm}, webshop=shop))
    (run,) = runs_of(plan, "train_shopper")
    folder, log = prepare(plan, run), tmp_path / "log"

    def steps():
        return (
            (folder / "metrics.jsonl").read_text().count("\n") - 1
            if (folder / "metrics.jsonl").exists()
            else 0
        )

    with log.open("w") as output:
        job = launch(folder, stdout=output, stderr=output)
    wait_for(lambda: steps() >= 2 or job.poll() is not None)
    family = psutil.Process(job.pid).children(recursive=True)
    server = next(p for p in family if "serve" in p.cmdline() and "-I" not in p.cmdline())
    assert (
        Path(server.cmdline()[server.cmdline().index("--uds") + 1]).parent.stat().st_mode & 0o777
        == 0o700
    )
    os.killpg(server.pid, signal.SIGKILL)
    assert job.wait(120) == 1
    assert "has exited. End of" in log.read_text()
    assert "status=fail" in (folder / "train.result").read_text()
    assert not running(family)

    with log.open("w") as output:
        job = launch(folder, stdout=output, stderr=output)
    wait_for(lambda: steps() >= 5 or job.poll() is not None)
    assert "resuming after step" in log.read_text()
    family = psutil.Process(job.pid).children(recursive=True)
    job.kill()
    job.wait()
    wait_for(lambda: not running(family), 30)
    gaps = [row["actor/logprob_gap"] for row in lines_of(folder / "metrics.jsonl") if row["step"]]
    assert len(gaps) >= 5 and max(gaps) < 1e-3


@pytest.mark.vllm
def test_vllm_fills_forms_and_a_reply_that_it_would_shorten_trims_the_conversation(
    vllm, tiny_model, tmp_path
):
    """Digits are a token each, so the usual guess from characters lets the prompt through."""
    cast = Cast(
        roles={"agent": Role(model="m", max_tokens=100)},
        seed=0,
        prompts={},
        context=512,
        max_field_chars=8,
    )
    transcript = [{"role": role, "content": "7 " * 12} for role in ("user", "assistant") * 8]

    async def converse():
        placement = Placement("m", tiny_model, 512, (), 0.5)
        server = VllmServer(placement, Execution(vllm={"command": vllm}), tmp_path / "log")
        await server.start()
        try:
            engine = VllmEngine([server], 512)
            assert 412 < (await engine.chat(transcript, Sampling(1, 1.0, 0))).prompt_tokens < 512
            with pytest.raises(ContextOverflow, match="a reply of only"):
                await engine.generate([5] * 500, Sampling(100, 0.0, 0))
            for form in (user_form(3), Extraction):
                filled = await Calls(cast, {"m": engine}, 0).fill("agent", form, lambda _: CHAT)
                assert isinstance(filled, form)
            calls = Calls(cast, {"m": engine}, place=0)
            await calls.say("agent", list, transcript)
            return calls, await engine.chat(calls.last_messages, Sampling(1, 1.0, 0))
        finally:
            await server.stop()

    calls, last = asyncio.run(converse())
    assert calls.trims and last.prompt_tokens <= 412


class Answering:
    name, context, is_vllm, is_foreign = "m", None, True, False

    def __init__(self, *answers):
        self.answers = list(answers)

    async def call(self, *_, **__):
        return self.answers.pop(0)


def test_an_aborted_reply_fails_and_a_declined_cache_reset_is_repeated():
    aborted = {"choices": [{"message": {"content": "half"}, "finish_reason": "abort"}]}
    with pytest.raises(RequestFailed, match="gave the request up"):
        asyncio.run(VllmEngine([Answering(aborted)], 99).chat(CHAT, Sampling(9, 1.0, 0)))
    server = Answering(None, {"success": False}, {"success": True})
    asyncio.run(VllmEngine([server], 99).load_weights(Path()))
    assert not server.answers


def test_nested_gathering_gives_each_group_its_own_items():
    async def pair(group, sample):
        return group, sample

    groups = gather(gather(pair(group, sample) for sample in "ab") for group in range(2))
    assert asyncio.run(groups) == [[(0, "a"), (0, "b")], [(1, "a"), (1, "b")]]
