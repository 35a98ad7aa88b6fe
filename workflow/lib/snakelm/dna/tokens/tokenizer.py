"""Any DNA tokenizer, ours or foreign, with its ids as they are."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xxhash
from tokenizers import Tokenizer

from snakelm.dna.models.pooled_folder import ENCODER, MODEL_TYPE
from snakelm.dna.settings import EncodeRun, Reading
from snakelm.errors import InputError
from snakelm.runtime.files import read_json, write_json, write_text

# The key in a model's config.json that names the vocabulary it was trained with.
VOCABULARY_KEY = "snakelm_vocabulary"
ROLES = ("pad", "unk", "cls", "sep", "mask")
# In an export, the tokenizer without the steps that let it read raw bases.
AS_TRAINED = "tokenizer-as-trained.json"
PLAIN_BERT = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "auto_map": None,
}


def is_plain_bert(folder: Path) -> bool:
    config = read_json(folder / "config.json")
    plain = all(config.get(key, value) == value for key, value in PLAIN_BERT.items())
    return plain and "model_type" in config and (folder / "model.safetensors").is_file()


def has_tokenizer(folder: Path) -> bool:
    settings = folder / "tokenizer_config.json"
    in_python = settings.is_file() and "auto_map" in read_json(settings)
    return in_python or (folder / "tokenizer.json").is_file() or (folder / "vocab.txt").is_file()


def _from_file(file: Path) -> Tokenizer:
    stored = read_json(file)
    try:
        model = stored["model"]
        # EvoLen's released file names no unknown token, so one odd letter would raise.
        if model.get("type") == "Unigram" and model.get("unk_id") is None:
            model["unk_id"] = [token for token, _ in model["vocab"]].index("[UNK]")
        return Tokenizer.from_str(json.dumps(stored | {"padding": None, "truncation": None}))
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(file, f"is not a tokenizer.json ({error!r})") from None


class DnaTokenizer:
    def __init__(self, path: Path, reading: Reading) -> None:
        if path.is_dir() and not has_tokenizer(path):
            raise InputError(path, "has no tokenizer; set the model's `tokenizer_file`")
        self.path, self._kmer = path, reading.kmer
        self._fast: Tokenizer | None = None
        self._other: Any = None
        file = next(filter(Path.is_file, (path, path / AS_TRAINED, path / "tokenizer.json")), None)
        if file:
            self._fast = _from_file(file)
            if self._kmer and self._fast.pre_tokenizer is None:
                raise InputError(file, "does not split at spaces, so `kmer` must not be set")
        else:
            # Imported only here, because it takes seconds.
            from snakelm.llm.hf import transformers

            try:
                self._other = transformers.AutoTokenizer.from_pretrained(
                    path, trust_remote_code=reading.trust_remote_code
                )
            except Exception as error:  # a tokenizer's own code may raise anything
                raise InputError(path, f"has a tokenizer that does not load: {error}") from error
        self.vocabulary: dict[str, int] = (self._fast or self._other).get_vocab()
        self.special = {
            role: token
            for role in ROLES
            for token in (f"<{role}>", f"[{role.upper()}]")
            if token in self.vocabulary
        }

    def special_id(self, role: str) -> int | None:
        return self.vocabulary[self.special[role]] if role in self.special else None

    @property
    def pad_id(self) -> int:
        """A decoder finds a row's end by it, so it must not be a base if that can be helped."""
        ids = (self.special_id("pad"), self.vocabulary.get("<|endoftext|>"), self.special_id("unk"))
        return next((found for found in ids if found is not None), 0)

    def backend(self) -> Tokenizer | None:
        return self._fast or getattr(self._other, "backend_tokenizer", None)

    def marks(self) -> tuple[list[int], list[int]]:
        """The special tokens before a sequence, and those after it."""
        letter = [["A" * (self._kmer or 1)]]
        (plain,), (marked,) = self.encode(letter)[0], self.encode(letter, max_tokens=99)[0]
        return marked[: (at := marked.index(plain[0]))], marked[at + len(plain) :]

    @property
    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(json.dumps(self.vocabulary, sort_keys=True).encode())

    def _text(self, sequence: str) -> str:
        if not (k := self._kmer):
            return sequence
        return " ".join(sequence[at : at + k] for at in range(max(len(sequence) - k, 0) + 1))

    def encode(
        self, columns: Sequence[Sequence[str]], max_tokens: int | None = None
    ) -> tuple[list[list[int]], list[bool]]:
        """Each row's ids, and whether it was cut. Two `columns` are pairs.

        Without `max_tokens` the text is part of a longer one, and gets no special tokens.
        """
        texts = [[self._text(sequence) for sequence in column] for column in columns]
        marked = max_tokens is not None
        if self._fast is None:
            whole = self._other(*texts, add_special_tokens=marked, verbose=False)["input_ids"]
            if max_tokens is None:
                return whole, [False] * len(whole)
            ids = self._other(*texts, truncation=True, max_length=max_tokens)["input_ids"]
            return ids, [len(row) > max_tokens for row in whole]
        if max_tokens is None:
            self._fast.no_truncation()
        else:
            self._fast.enable_truncation(max_tokens)
        rows = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
        encodings = self._fast.encode_batch_fast(rows, add_special_tokens=marked)
        return [row.ids for row in encodings], [bool(row.overflowing) for row in encodings]

    def save(self, folder: Path) -> None:
        """Write the files that `AutoTokenizer.from_pretrained` reads."""
        if self._fast is None:
            self._other.save_pretrained(folder)
            return
        self._fast.no_truncation()
        write_text(folder / "tokenizer.json", self._fast.to_str())
        tokens = {f"{role}_token": token for role, token in self.special.items()}
        write_json(
            folder / "tokenizer_config.json",
            {"tokenizer_class": "PreTrainedTokenizerFast"} | tokens,
        )

    def require_fit(self, model: Path, reading: Reading) -> bool:
        """Refuse a model trained with other ids. False if only the size could be checked."""
        config = read_json(model / "config.json")
        trained_with = config.get(VOCABULARY_KEY)
        if trained_with is None and has_tokenizer(model):
            trained_with = (
                self.digest if model == self.path else DnaTokenizer(model, reading).digest
            )
        size, rows = max(self.vocabulary.values()) + 1, config.get("vocab_size", 0)
        if size > rows or (trained_with is None and size != rows):
            raise InputError(self.path, f"has {size} tokens, and the model {model} has {rows}")
        if trained_with not in (None, self.digest):
            raise InputError(self.path, f"is not the tokenizer of {model}: their ids differ")
        return trained_with is not None


def fitting_tokenizer(model: Path, path: Path, run: EncodeRun) -> tuple[DnaTokenizer, bool]:
    """The tokenizer at `path`, if the model can read by it; and whether its ids were checked."""
    config = read_json(model / "config.json")
    if config.get("model_type") == MODEL_TYPE:
        raise InputError(model, f"is a mean-pooled classifier; name its subfolder {ENCODER}")
    if "auto_map" in config and not run.trust_remote_code:
        raise InputError(
            model, "brings code of its own; read it, then set `trust_remote_code: true`"
        )
    if run.max_tokens > (positions := config.get("max_position_embeddings", run.max_tokens)):
        raise InputError(model, f"has {positions} positions, fewer than dna.max_tokens")
    tokenizer = DnaTokenizer(path, run)
    return tokenizer, tokenizer.require_fit(model, run)
