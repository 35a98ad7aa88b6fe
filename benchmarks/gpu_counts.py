"""Count what a GPU would be asked to do at the real shapes, on a machine that has none.

Tensors have shapes and no values. `plain` is the path of `fast_paths: false`. Operations are
counted before any are fused by compiling, and views, which launch nothing, are left out.
"""

import asyncio
import json
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import harness

import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from grpo_workload import SHAPES, play, write_model
from snakelm.dna.data.rows import Rows
from snakelm.dna.models.bert import lay_out
from snakelm.dna.models.classifier import load_classifier
from snakelm.llm.models import ATTENTION, load_tokenizer
from snakelm.train import attention, head, layers
from snakelm.train.packing import distinct_rows, pack_episodes
from snakelm.train.policy import PACK_TOKENS

META = torch.device("meta")
WAITS = ("_local_scalar_dense", "nonzero", "masked_select")


class Counts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = Counter(operations=0, waits=0)

    def __torch_dispatch__(self, operation, _types, arguments=(), keywords=None):
        name = operation.overloadpacket.__name__
        self.seen.update(operations=not operation.is_view, waits=name in WAITS)
        return operation(*arguments, **keywords or {})


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(context, *tensors):
        context.save_for_backward(*tensors)
        return torch.empty_like(tensors[0])

    @staticmethod
    def backward(context, _gradient):
        return tuple(map(torch.empty_like, context.saved_tensors))


def counted(work):
    with FlopCounterMode(display=False) as flops, Counts() as counts:
        work()
    return dict(counts.seen) | {"teraflops": flops.get_total_flops() / 1e12}


def update(episodes, fast):
    depth, width, inner, heads, key_heads, vocabulary = SHAPES["cuda"]
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": depth}
    sizes |= {"num_attention_heads": heads, "num_key_value_heads": key_heads}
    config = transformers.Qwen2Config(vocab_size=vocabulary, tie_word_embeddings=True, **sizes)
    with META:
        lm = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16, attn_implementation=ATTENTION
        )
    scores = Counter()

    def kernel(query, key, _value, mask=None, is_causal=False, block_mask=None, **_):
        """Stands for a fused attention kernel: one operation, whose scores are counted here."""
        pairs = query.shape[2] * key.shape[2] / (1 + is_causal)
        scores.update(calls=1, pairs=next(block_pairs) if block_mask else pairs)
        return Fused.apply(query, key, _value)

    def blocks(pack):
        partial, _, full, *_ = attention.TreeLayout.of(pack).block_lists
        return [int(partial.sum() + full.sum()) * attention.BLOCK**2] * depth

    on_cpu, packs = (pack_episodes(episodes, PACK_TOKENS, d) for d in (torch.device("cpu"), META))
    block_pairs = iter([pairs for pack, _ in on_cpu for pairs in blocks(pack)])

    def work():
        for pack, _ in packs:
            hidden = layers.read_states(lm.model, pack, compiled=fast, recomputed=0)
            chosen, entropy = head.score_tokens(
                hidden, lm.lm_head.weight, pack.sources, pack.targets
            )
            (chosen + entropy).sum().backward()

    with (
        patch.multiple(attention, flex_attention=kernel, scaled_dot_product_attention=kernel),
        patch.dict(head.CHUNK_LOGITS, meta=head.CHUNK_LOGITS["cuda"]),
        patch.object(torch, "compile", lambda function, **_: function),
    ):
        layers.prepare_layers(lm.model)
        figures = counted(work)
    body = sum(weight.numel() for weight in lm.model.layers.parameters())
    trained = sum(episode.trained_tokens for episode in episodes)
    useful = 6 * (body * distinct_rows(episodes) + vocabulary * width * trained)
    # Four a score and head dimension forward, and ten backward.
    attending = {"attention_calls": scores["calls"]}
    attending["attention_teraflops"] = 14 * width * scores["pairs"] / 1e12
    return figures | attending | {"useful_teraflops": useful / 1e12, "packs": len(packs)}


def finetuning_step(folder):
    """128 rows of 12 to 24 tokens, without dropout. A CUDA graph replays ours in one launch."""
    transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=4096)).save_pretrained(folder)
    rows = Rows.of([[5] * (12 + number % 13) for number in range(128)], [0] * 128)
    ours = load_classifier(folder, {"classes": ["a", "b"], "pad_id": 0}, False).eval()
    theirs = transformers.BertForSequenceClassification.from_pretrained(folder).eval()
    labels, (ids, real) = torch.zeros(128, dtype=int), map(torch.from_numpy, rows.padded(0))
    arrays = list(map(torch.from_numpy, lay_out(rows, for_gpu=True)))
    return {
        "transformers": counted(lambda: theirs(ids, real, labels=labels).loss.backward()),
        "ours": counted(lambda: cross_entropy(ours.logits(*arrays), labels).backward()),
    }


def main():
    with tempfile.TemporaryDirectory() as scratch:
        shop = harness.small_shop(Path(scratch))
        write_model(model := Path(scratch, "model"), shop, "cpu", None)
        episodes = [e for group in asyncio.run(play(load_tokenizer(model), shop, 4)) for e in group]
        figures = {name: update(episodes, name == "fast") for name in ("plain", "fast")}
        figures["finetuning"] = finetuning_step(Path(scratch, "bert"))
    ratios = {
        name: figures["plain"][name] / figures["fast"][name]
        for name in ("operations", "attention_calls")
    }
    print(json.dumps({"ratios": ratios} | figures))


if __name__ == "__main__":
    main()
