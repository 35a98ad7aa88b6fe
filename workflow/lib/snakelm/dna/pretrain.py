"""Masked-token pre-training of a BERT, on the shared loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from snakelm.dna.corpus import open_corpus
from snakelm.dna.tokenizer import VOCABULARY_KEY, DnaTokenizer
from snakelm.plan.settings.dna import Pretraining, Reading
from snakelm.runtime.files import atomic
from snakelm.runtime.hf import transformers
from snakelm.runtime.job import Job, Summary
from snakelm.train.batching import Epochs
from snakelm.train.loop import StepMetrics, Trainer
from snakelm.train.ranks import Ranks, join_ranks, whole

IGNORED = -100
VALIDATION_SHARE = 0.1
TOKENS_PER_PASS = 24_576


@dataclass(frozen=True)
class Masker:
    rate: float
    mask_id: int
    vocab_size: int

    def __call__(self, windows: np.ndarray, seed: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets. Of the chosen tokens 80% are masked, 10% replaced and 10% kept."""
        draws, windows = np.random.default_rng(seed), windows.astype(np.int64)
        draw = draws.random(windows.shape) / self.rate
        replacements = draws.integers(self.vocab_size, size=windows.shape)
        inputs = np.select([draw < 0.8, draw < 0.9], [self.mask_id, replacements], windows)
        return inputs, np.where(draw < 1, windows, IGNORED)


class MaskedLm(nn.Module):
    """Predicts only where there is a target."""

    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__()
        self.lm = transformers.BertForMaskedLM(config)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The summed loss, and the number of right predictions."""
        chosen = targets != IGNORED
        logits = self.lm.cls(self.lm.bert(inputs).last_hidden_state[chosen]).float()
        loss = nn.functional.cross_entropy(logits, targets[chosen], reduction="sum")
        return torch.stack([loss, (logits.argmax(1) == targets[chosen]).sum()])


def _passes(
    model: MaskedLm, ranks: Ranks, inputs: np.ndarray, targets: np.ndarray, budget: int
) -> Iterator[Tensor]:
    """This rank's share of a batch, in as many passes as every other rank makes."""
    count = ranks.size * -(-inputs.size // (budget * ranks.size))
    for rows in np.array_split(np.arange(len(inputs)), count)[ranks.rank :: ranks.size]:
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


def pretrain(job: Job) -> Summary:
    run = job.settings(Pretraining)
    tokenizer = DnaTokenizer(job.inputs["corpus"] / "tokenizer", Reading())
    windows = open_corpus(job.inputs["corpus"], run.positions)
    order = np.random.default_rng(42).permutation(len(windows))
    train, validation = np.split(order, [int(len(order) * (1 - VALIDATION_SHARE))])
    config, budget = _config(run, tokenizer), job.execution.pack_tokens or TOKENS_PER_PASS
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
                totals[0] / count for totals in _passes(model, ranks, inputs, targets, budget)
            )
            return {f"train/{name}": value for name, value in trainer.update(losses).items()}

        trainer.resume(job)
        trainer.run(job, run.steps, run.seed, take_step)
        model.eval()
        sums, count = torch.zeros(2, device=ranks.device), 0
        with torch.no_grad():
            for at in range(0, len(validation), run.batch_size):
                inputs, targets = mask(windows[validation[at : at + run.batch_size]], [0, 0, at])
                sums += sum(_passes(model, ranks, inputs, targets, budget))
                count += int((targets != IGNORED).sum())
        loss, accuracy = (ranks.total(sums) / max(count, 1)).tolist()
        _export(job, model, tokenizer, ranks)
    return {"validation_loss": loss, "masked_accuracy": accuracy, "perplexity": math.exp(loss)}
