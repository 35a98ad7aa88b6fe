"""Build each kind of tokenizer from learnt merges. Every order here is fixed, so ids are too."""

import random
from collections.abc import Mapping
from itertools import product
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers

from snakelm.dna.settings import TokenizerRun

UNKNOWN = "[UNK]"
SPECIALS = "[PAD]", UNKNOWN, "[CLS]", "[SEP]", "[MASK]"
LETTERS = "ACGNT"
RESERVED = (*SPECIALS, *LETTERS)


def _numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def first_tokens(learnt: Mapping[str, Any], size: int) -> list[str]:
    return sorted(learnt["vocab"], key=learnt["vocab"].get)[:size]


def cut_bpe(learnt: Mapping[str, Any], size: int) -> models.BPE:
    """What training to `size` would have given: it stops at the merge that fills the vocabulary."""
    vocabulary, merges = _numbered(first_tokens(learnt, size)), []
    known = set(RESERVED)
    for left, right in learnt["merges"]:
        if len(known) == len(vocabulary):
            break
        known.add(left + right)
        merges.append((left, right))
    return models.BPE(vocabulary, merges, unk_token=UNKNOWN)


def tiers(conserved: list[str], neutral: list[str], accelerated: list[str]) -> list[str]:
    """In all three; only conserved; conserved and neutral; only neutral."""
    con, neu, acc = set(conserved), set(neutral), set(accelerated)
    return [
        *(token for token in conserved if token in neu and token in acc),
        *(token for token in conserved if token not in neu and token not in acc),
        *(token for token in conserved if token in neu and token not in acc),
        *(token for token in neutral if token not in con and token not in acc),
    ]


def unigram(tokens: list[str], power: int = 2) -> models.Unigram:
    """Encodes to the split with the largest sum of length ** power."""
    scored = [(token, float(len(token) ** power)) for token in tokens]
    return models.Unigram(scored, unk_id=tokens.index(UNKNOWN))


def make_tokenizer(run: TokenizerRun, pools: Mapping[str, Mapping[str, Any]]) -> Tokenizer:
    size = run.vocab_size
    tokens = [first_tokens(pools[pool], size) for pool in run.pools]
    if run.kmer:
        kmers = map("".join, product("ACGT", repeat=run.kmer))
        tokenizer = Tokenizer(models.WordLevel(_numbered([*SPECIALS, *kmers]), UNKNOWN))
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    elif run.kind == "bpe":
        tokenizer = Tokenizer(cut_bpe(pools["genome"], size))
    elif run.kind == "no_partition":
        tokenizer = Tokenizer(unigram(tokens[0]))
    elif run.kind == "no_priority":
        union = sorted(set().union(*tokens) - set(RESERVED))
        random.Random(42).shuffle(union)
        tokenizer = Tokenizer(unigram([*RESERVED, *union][:size]))
    else:
        tokenizer = Tokenizer(unigram(tiers(*tokens)[:size], 1 if run.kind == "no_length" else 2))
    tokenizer.add_special_tokens(list(SPECIALS))
    return tokenizer
