"""Masked-token pre-training of a BERT, on the shared loop."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from snakelm.dna.models.masked_lm import IGNORED, MaskedLm, Masker
from snakelm.dna.settings import Pretraining, PretrainingRun, Reading
from snakelm.dna.tokens.corpus import open_corpus
from snakelm.dna.tokens.tokenizer import VOCABULARY_KEY, DnaTokenizer
from snakelm.llm.hf import transformers
from snakelm.llm.seeds import derive_seed
from snakelm.runtime.files import atomic
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.train.batching import Epochs
from snakelm.train.loop import StepMetrics, Trainer
from snakelm.train.ranks import Ranks, join_ranks, whole

VALIDATION_SHARE = 0.1
TOKENS_PER_PASS = 24_576


def _passes(
    model: MaskedLm, ranks: Ranks, inputs: np.ndarray, targets: np.ndarray, budget: int, seed: int
) -> Iterator[Tensor]:
    """This rank's share of a batch. A pass has the same rows and dropout on any number of ranks."""
    passes = np.array_split(np.arange(len(inputs)), -(-inputs.size // budget))
    # Every rank must make as many.
    passes += [np.arange(0)] * (-len(passes) % ranks.size)
    for number, rows in list(enumerate(passes))[ranks.rank :: ranks.size]:
        torch.manual_seed(derive_seed(seed, number))
        part = (
            (inputs[rows], targets[rows])
            if len(rows)
            else (inputs[:1], np.full_like(targets[:1], IGNORED))
        )
        with ranks.autocast():
            totals = model(*(torch.from_numpy(array).to(ranks.device) for array in part))
        yield totals


def _config(run: Pretraining, tokenizer: DnaTokenizer) -> transformers.BertConfig:
    return transformers.BertConfig(
        vocab_size=max(tokenizer.vocabulary.values()) + 1,
        hidden_size=run.width,
        intermediate_size=4 * run.width,
        num_hidden_layers=run.layers,
        num_attention_heads=run.heads,
        max_position_embeddings=run.positions,
        pad_token_id=tokenizer.special_id("pad"),
        **{VOCABULARY_KEY: tokenizer.digest},
    )


def _export(job: Job, model: MaskedLm, tokenizer: DnaTokenizer, ranks: Ranks) -> None:
    if ranks.size > 1:
        model.reshard()  # type: ignore[operator]
    weights = {name: whole(weight.detach()).cpu() for name, weight in model.lm.named_parameters()}
    if job.is_main:
        with atomic(job.folder / "model") as scratch:
            plain = transformers.BertForMaskedLM(model.lm.config)
            plain.load_state_dict(weights, strict=False)
            plain.save_pretrained(scratch)
            tokenizer.save(scratch)


def pretrain_encoder(job: Job) -> Summary:
    run = job.settings(PretrainingRun)
    tokenizer = DnaTokenizer(job.inputs["corpus"] / "tokenizer", Reading())
    windows = open_corpus(job.inputs["corpus"], run.positions)
    order = np.random.default_rng(42).permutation(len(windows))
    train, validation = np.split(order, [int(len(order) * (1 - VALIDATION_SHARE))])
    config, budget = _config(run, tokenizer), run.pack_tokens or TOKENS_PER_PASS
    mask = Masker(run.mask_rate, tokenizer.vocabulary[tokenizer.special["mask"]], config.vocab_size)
    epochs = Epochs(len(train), run.batch_size, run.seed)
    with join_ranks(job.device) as ranks:
        # Every window has one length, so one plan serves all passes.
        torch.backends.cuda.enable_cudnn_sdp(True)
        torch.manual_seed(run.seed)
        model = MaskedLm(config)
        ranks.place(model, model.lm.bert.encoder.layer)
        trainer = Trainer(model, run, ranks, run.learning_rate, decay_until=run.steps)

        def take_step(step: int) -> StepMetrics:
            inputs, targets = mask(windows[train[epochs.batch(step)]], [run.seed, step])
            count = max(int((targets != IGNORED).sum()), 1)
            losses = (
                totals[0] / count
                for totals in _passes(
                    model, ranks, inputs, targets, budget, derive_seed(run.seed, step)
                )
            )
            return {f"train/{name}": value for name, value in trainer.update(losses).items()}

        trainer.resume(job)
        trainer.run(job, run.steps, run.seed, take_step)
        model.eval()
        sums, count = torch.zeros(2, device=ranks.device), 0
        with torch.no_grad():
            for at in range(0, len(validation), run.batch_size):
                inputs, targets = mask(windows[validation[at : at + run.batch_size]], [0, 0, at])
                sums += sum(_passes(model, ranks, inputs, targets, budget, 0))
                count += int((targets != IGNORED).sum())
        loss, accuracy = (ranks.total(sums) / max(count, 1)).tolist()
        _export(job, model, tokenizer, ranks)
    return {"validation_loss": loss, "masked_accuracy": accuracy, "perplexity": math.exp(loss)}


if __name__ == "__main__":
    run_stage(pretrain_encoder)
