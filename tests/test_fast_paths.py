"""What a CPU can show of the GPU's fast paths. test_gpu.py runs them."""

import asyncio
import copy
import random

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.attention.flex_attention import create_block_mask, create_mask

from naive_grpo import plain_model, random_episodes
from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import lay_out
from snakelm.dna.models.classifier import load_classifier
from snakelm.errors import EngineDown, SnakelmError
from snakelm.rl.served_weights import ServedWeights
from snakelm.runtime import fast_paths
from snakelm.runtime.execution import Execution
from snakelm.train.attention import BLOCK, TreeLayout
from snakelm.train.episodes import Episode, Segment
from snakelm.train.layers import read_states
from snakelm.train.packing import distinct_rows, pack_episodes
from snakelm.train.policy import Policy
from snakelm.train.ranks import Ranks
from snakelm.train.working_copy import WorkingCopy

CPU = Ranks(torch.device("cpu"))
# Runs of one token, so that paths share openings that end anywhere in a block.
stretches = st.lists(st.tuples(st.integers(0, 1), st.integers(2, 200)), min_size=1, max_size=4)
paths = st.lists(
    stretches.map(lambda s: [t for t, n in s for _ in range(n)]), min_size=1, max_size=5
)


def episodes_of(paths):
    return [Episode([Segment(path, [len(path) - 1], [0.0])]) for path in paths]


@given(paths)
def test_in_one_call_each_row_sees_exactly_its_own_path(paths):
    ((pack, _),) = pack_episodes(episodes_of(paths), 10**6, CPU.device)
    mask = TreeLayout.of(pack).mask()
    size = mask.seq_lengths[0]
    expected = torch.eye(size, dtype=torch.bool)
    for branch in pack.branches:
        expected[branch.rows[:, None], branch.rows] |= branch.rows <= branch.rows[:, None]
    assert torch.equal(create_mask(mask.mask_mod, 1, 1, size, size, "cpu")[0, 0], expected)
    theirs = create_block_mask(mask.mask_mod, 1, 1, size, size, "cpu", BLOCK)
    for kind in ("kv", "full_kv", "q", "full_q"):
        for name in (f"{kind}_num_blocks", f"{kind}_indices"):
            assert torch.equal(getattr(mask, name), getattr(theirs, name)), name


@given(paths)
def test_distinct_rows_are_the_distinct_prefixes(paths):
    prefixes = {bytes(path[:end]) for path in paths for end in range(1, len(path))}
    assert distinct_rows(episodes_of(paths)) == len(prefixes)


def test_layers_trace_whole_give_the_plain_states_and_serve_every_length(tiny_model, monkeypatch):
    graphs, compile_ = [], torch.compile

    def counting(graph, _inputs, options):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda f, **more: compile_(f, backend=counting, **more))
    policy, counts = Policy(tiny_model, CPU, Execution()), []
    for episodes in (4, 16, 30, 9):
        ((pack, _),) = policy.packs(random_episodes(plain_model(tiny_model), episodes, noise=0))
        with torch.no_grad():
            plain, fast = (read_states(policy.lm.model, pack, on, 0) for on in (False, True))
        torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
        counts.append(len(graphs))
    assert 0 < counts[1] == counts[-1]


def test_the_working_copy_sums_gradients_in_float32_and_follows_the_weights(tiny_model):
    model = plain_model(tiny_model)
    working, plain = WorkingCopy(model), copy.deepcopy(model)
    assert working.model.model.rotary_emb.inv_freq.dtype == torch.float32
    for ids in torch.randint(2, 200, (3, 1, 30), generator=torch.Generator().manual_seed(0)):
        for which in (working.model, plain):
            which(ids, labels=ids).loss.backward()
    for own, expected in zip(model.parameters(), plain.parameters(), strict=True):
        assert own.grad.dtype == torch.float32
        assert (own.grad - expected.grad).norm() < 0.05 * expected.grad.norm()
    model.lm_head.weight.data.fill_(3)
    working.refresh()
    assert working.model.model.embed_tokens.weight.eq(3).all()
    assert working.model.lm_head.weight.eq(3).all()


def test_batches_rounded_for_graphs_give_the_same_gradient_in_few_shapes(tmp_path):
    shape = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(vocab_size=48, num_hidden_layers=2, **shape)
    transformers.BertForMaskedLM(config).save_pretrained(tmp_path)
    model, draws = (
        load_classifier(tmp_path, {"classes": ["a", "b"], "pad_id": 0}, False).eval(),
        random.Random(0),
    )

    def batch():
        ids = [draws.choices(range(1, 48), k=draws.randint(10, 30)) for _ in range(128)]
        return Rows.of(ids, [0] * 128)

    rows, gradients = batch(), []
    for for_gpu in (False, True):
        logits = model.logits(*map(torch.from_numpy, lay_out(rows, for_gpu)))
        loss = (logits[:, 0] * torch.linspace(0, 1, 128)).mean()
        gradients.append([logits, *torch.autograd.grad(loss, list(model.parameters()))])
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-4)
    assert len({tuple(a.shape for a in lay_out(batch(), True)) for _ in range(100)}) <= 3


def test_a_path_that_fails_its_check_is_logged_and_recorded(caplog):
    def no_compiler():
        raise FileNotFoundError("no\n  gcc")

    def server_gone():
        raise EngineDown

    assert fast_paths.holds("a", lambda: None) and not fast_paths.holds("b", no_compiler)
    assert "b failed its check; taking the plain, slower path" in caplog.text
    with pytest.raises(EngineDown):
        fast_paths.holds("c", server_gone)
    assert fast_paths.take_outcomes() == {
        "a": "taken",
        "b": "not taken (FileNotFoundError: no gcc)",
    }
    assert not fast_paths.take_outcomes()


@pytest.mark.vllm
def test_a_transfer_that_leaves_one_tensor_behind_is_found_at_the_start(vllm, tiny_model, tmp_path):
    from safetensors.torch import load_file, save_file

    from snakelm.llm.vllm_engine import VllmEngine
    from snakelm.llm.vllm_server import Placement, VllmServer

    class Forgetful(VllmEngine):
        async def load_weights(self, folder):
            weights = load_file(folder / "model.safetensors")
            del weights["model.norm.weight"]
            save_file(weights, folder / "other", {"format": "pt"})
            (folder / "other").replace(folder / "model.safetensors")
            await super().load_weights(folder)

    folder, execution = tmp_path / "policy", Execution(vllm={"command": vllm})
    server = VllmServer(Placement("m", folder, 256, (), 0.5, True), execution, tmp_path / "log")
    with asyncio.Runner() as runner:
        policy = Policy(tiny_model, CPU, execution)
        served = ServedWeights(policy, folder, lambda request: runner.run(request(engine)))
        served.write_decoy()
        runner.run(server.start())
        try:
            engine = VllmEngine([server], 256)
            served.prove(fast=True)
            runner.run(engine.zero_weights())
            served.write_decoy()
            runner.run(engine.load_weights(folder))
            engine = Forgetful([server], 256)
            with pytest.raises(SnakelmError, match=r"1 of its \d+ tensors differ.*model\.norm"):
                served.prove(fast=True)
        finally:
            runner.run(server.stop())
