"""Settings of the dna study, and of each of its stages."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from snakelm.runtime.settings import ADDED, Listing, Section, Seed, Share, Source, Sweep, distinct
from snakelm.train.settings import Lora, Optimiser

Kind = Literal["classification", "regression", "multilabel"]
Tuning = Literal["full", "lora", "probe"]
# In an exported model's folder: its task, and how it reads sequences.
DESCRIPTION = "snakelm.json"


class Chromosomes(Section):
    chromosomes: Sweep[str] | None = None
    """The records of `genome` to use. Unset: all."""


class Strata(Section):
    bin_size: PositiveInt = 100
    """Bases per bin."""
    p_value: float = Field(default=0.1, gt=0, lt=1)
    """Two-sided: bins outside the central 1 - p of a normal curve are not neutral."""
    weighting: Literal["base", "row"] = "base"
    """A score counts for each base that it covers, or (as in EvoLen) once, in its first bin."""


class Merges(Section):
    max_vocab_size: int = Field(default=5120, ge=10, le=65535)
    """Merges are learnt once, up to this size, and cut to each `vocab_size`."""
    min_frequency: PositiveInt = 100
    """Rarer pairs are not merged, so a small genome gives a smaller vocabulary."""
    max_bases: int = Field(default=40_000_000, ge=1000)
    """A larger pool of sequence is sampled down to this."""


class NewTokenizer(Section):
    kind: Literal["bpe", "evolen", "no_partition", "no_priority", "no_length", "kmer"] = "bpe"
    """`evolen`, `no_priority` and `no_length` need `dna.phylop`; `kmer`, the model's `kmer`."""
    vocab_size: int = Field(default=4096, ge=10)
    """Counts the five special tokens and the five letters. `kmer` ignores it."""

    @property
    def pools(self) -> tuple[str, ...]:
        if self.kind in ("bpe", "no_partition"):
            return ("genome",)
        return () if self.kind == "kmer" else ("conserved", "neutral", "accelerated")


class Pretraining(Optimiser):
    layers: PositiveInt = 12
    """Transformer layers."""
    width: PositiveInt = 768
    """Hidden size; the feed-forward size is four times this."""
    heads: PositiveInt = 12
    """Attention heads."""
    positions: PositiveInt = 512
    """Tokens per training window, and the most that the model can read."""
    steps: PositiveInt = 100_000
    """Optimiser updates."""
    batch_size: PositiveInt = 768
    """Windows per update, over all GPUs."""
    learning_rate: PositiveFloat = 4e-5
    """Peak learning rate; it decays linearly to zero."""
    warmup_steps: NonNegativeInt = 10_000
    """Updates over which the learning rate rises from zero."""
    betas: tuple[Share, Share] = (0.9, 0.98)
    """AdamW's two decay rates."""
    epsilon: PositiveFloat = 1e-6
    """AdamW's epsilon."""
    mask_rate: float = Field(default=0.15, gt=0, lt=1)
    """Share of tokens to predict."""
    seed: Seed = 42
    """Seeds the weights, the order and the masks."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class Reading(Section):
    kmer: int | None = Field(default=None, ge=1, le=7)
    """Give the tokenizer all overlapping k-mers, joined by spaces."""
    trust_remote_code: bool = False
    """Run the Python files that come with the checkpoint."""


class DnaModel(Reading):
    checkpoint: Source | None = None
    """A Hugging Face encoder or decoder. A bare string in place of this section means the same."""
    tokenizer_file: Source | None = None
    """A `tokenizer.json`. Unset: the checkpoint's own, or a new `tokenizer`."""
    tokenizer: NewTokenizer | None = None
    """Build a tokenizer from `dna.genome`."""
    pretraining: Pretraining | None = None
    """Pre-train a BERT on `dna.genome`, in place of a checkpoint."""
    tuning: Sweep[Tuning] | None = None
    """Unset: `dna.tuning`."""

    @model_validator(mode="wrap")
    @classmethod
    def _one_model_and_one_tokenizer(cls, given: Any, validate: Any) -> Self:
        model = validate({"checkpoint": given} if isinstance(given, str) else given)
        if (model.checkpoint is None) == (model.pretraining is None):
            raise ValueError("needs either `checkpoint` or `pretraining`")
        if model.pretraining and (model.tokenizer is None) == (model.tokenizer_file is None):
            raise ValueError("`pretraining` needs either `tokenizer` or `tokenizer_file`")
        if model.checkpoint and model.tokenizer:
            raise ValueError("a checkpoint cannot use a new `tokenizer`; name its `tokenizer_file`")
        if model.tokenizer and (model.tokenizer.kind == "kmer") != bool(model.kmer):
            raise ValueError("`kmer` and a tokenizer of kind `kmer` go together")
        return model


def _positive_number(text: str) -> str:
    try:
        if 0 < float(text) < math.inf:
            return text.strip()
    except ValueError:
        pass
    raise ValueError(f"{text} is not a positive number")


class Columns(Section):
    sequence_columns: Annotated[Sweep[str], Field(max_length=2)] | None = None
    """One name, or two for pairs. Unset: a usual name, in any letter case."""
    label_column: str | Sweep[str] | None = None
    """A name, or a list: one for each label or measurement. Unset: a usual name, or the rest."""
    group_column: Annotated[str | None, ADDED] = None
    """Rows with one value here stay in one split. Unset: a usual name; `none`: no column."""


class TaskForm(Columns):
    kind: Annotated[Kind | None, ADDED] = None
    """Unset: read from the labels."""
    folds: Annotated[int | None, ADDED] = Field(default=None, ge=3, le=100)
    """Cross-validate an unsplit table: each fold becomes a task, `TASK/foldN`."""
    split_seed: Annotated[Seed, ADDED] = 0
    """Seeds the split of an unsplit table."""


class Encoding(Section):
    max_tokens: PositiveInt = 200
    """Tokens that the model reads at once."""
    long_sequences: Annotated[Literal["cut", "windows"], ADDED] = "cut"
    """A longer sequence loses its tail, or has its logits averaged over overlapping windows."""
    both_strands: Annotated[bool, ADDED] = False
    """Average the logits of a sequence and its reverse complement, in training too."""


class Explaining(Section):
    mutagenesis: NonNegativeInt = 2
    """Test sequences of each task in which every base is scored by mutating it."""


class Finetuning(Optimiser):
    epochs: PositiveInt = 8
    """Passes over the training rows; dev is scored after each."""
    tested_epoch: Literal["best_mcc", "best_f1", "lowest_loss", "last"] = "best_mcc"
    """Which epoch's weights are tested, judged on dev. `best_mcc` means the task's own score."""
    batch_size: PositiveInt = 128
    """Rows per update."""
    warmup_steps: NonNegativeInt = 30
    """Updates over which the learning rate rises from zero; then it decays linearly."""
    warmup_ratio: Share | None = None
    """The warm-up as a share of all updates, in place of `warmup_steps`."""
    keep_models: bool = True
    """Save each run's chosen weights."""


class Analyses(Section):
    motifs: Source | None = None
    """A text file with a motif at the start of each line; `*` is any base."""
    regions: dict[str, Source] = {}
    """Name -> BED file, such as promoter, enhancer, exon and intron. Enrichment needs `intron`."""
    max_bases: PositiveInt = 50_000_000
    """Regions and conservation are analysed on a sample of the genome of this size."""


class Unlabelled(Section):
    file: Source
    """A FASTA file (.fa, .fasta, .fna), a table, a BED file, or variants as a VCF or a table."""
    task: str
    """The task whose selected model labels it."""


class Dna(Finetuning, Encoding, TaskForm, Explaining, Chromosomes):
    data: Source
    """A folder of tasks, or one table. A task is a folder of train, dev and test, or a table."""
    tasks: Sweep[str] | None = None
    """Tasks, as paths below `data`. Unset: all of them; hub data needs the list."""
    per_task: dict[str, TaskForm] = {}
    """Task -> keys that differ for it."""
    tuning: Sweep[Tuning] = ["full"]
    """Each model is tried in each way, as `NAME`, `NAME+lora` or `NAME+probe`."""
    lora: Lora = Lora()
    models: dict[str, DnaModel] = Field(min_length=1)
    """Name -> model."""
    genome: Source | None = None
    """A FASTA file, for new tokenizers, pre-training, BED intervals and variants."""
    phylop: Sweep[Source] | None = None
    """Conservation scores: bedGraph or bigWig files, or folders of them."""
    strata: Strata = Strata()
    merges: Merges = Merges()
    analyses: Analyses = Analyses()
    baselines: bool = True
    """Score each task by k-mer counts, and by length alone."""
    label: dict[str, Unlabelled] = {}
    """Name -> new sequences, to be labelled into `dna/labelled/NAME.csv`."""
    seeds: Sweep[Seed] = [42]
    """One run per task, model, learning rate and seed."""
    # Text, because run names spell the rate as it was typed.
    learning_rates: Sweep[Annotated[str, AfterValidator(_positive_number)]] = ["3e-5"]
    """Peak learning rates."""

    @field_validator("learning_rates")
    @classmethod
    def _distinct_values(cls, rates: list[str]) -> list[str]:
        distinct([float(rate) for rate in rates])
        return rates

    @model_validator(mode="after")
    def _inputs_suffice(self) -> Self:
        if self.label and not self.keep_models:
            raise ValueError("`label` needs keep_models: true")
        if (self.analyses.regions or self.phylop) and not self.genome:
            raise ValueError("`phylop` and `analyses.regions` need `genome`")
        for name, model in self.models.items():
            if model.pretraining and not self.genome:
                raise ValueError(f"models.{name} is pre-trained, so `genome` must be set")
            if model.pretraining and model.pretraining.positions < self.max_tokens:
                raise ValueError(f"max_tokens is above models.{name}.pretraining.positions")
            new = model.tokenizer
            if new and "neutral" in new.pools and not self.phylop:
                raise ValueError(f"models.{name} is of kind {new.kind}, so `phylop` must be set")
            if new and new.pools and new.vocab_size > self.merges.max_vocab_size:
                raise ValueError(f"models.{name}'s vocab_size is above merges.max_vocab_size")
        return self


class TaskRun(TaskForm):
    task: str
    fold: Annotated[int, ADDED] = 0


class StrataRun(Strata, Chromosomes):
    pass


class MergesRun(Merges, Chromosomes):
    pool: str


class TokenizerRun(NewTokenizer):
    kmer: int | None


class CorpusRun(Reading, Chromosomes):
    positions: int


class PretrainingRun(Pretraining):
    pack_tokens: Annotated[int | None, ADDED] = None


class AnalysisRun(StrataRun):
    max_bases: int


class LabelRun(Columns):
    task: str


class EncodeRun(Encoding, Reading):
    pass


class CheckRun(Columns):
    tasks: dict[str, TaskRun]
    models: dict[str, EncodeRun]
    probed: list[str]


class SelectRun(Listing):
    # By the name of a model and its tuning.
    readings: dict[str, EncodeRun]
    origins: dict[str, str]


class ProbeRun(Reading):
    task: str
    model: str
    keep_models: bool
    tuning: Tuning = "probe"


class FinetuneRun(Finetuning, Reading):
    task: str
    model: str
    learning_rate: float
    seed: int
    lora: Annotated[Lora | None, ADDED] = None
