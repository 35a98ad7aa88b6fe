"""Learn BPE merges from one pool of sequence: the genome, or one category of its regions."""

import heapq
import random
from collections.abc import Iterable, Iterator

from tokenizers import Tokenizer, models, trainers

from snakelm.dna.analysis.strata import Intervals
from snakelm.dna.data.genome import IUPAC
from snakelm.dna.settings import Merges
from snakelm.dna.tokens.vocabulary import LETTERS, SPECIALS, UNKNOWN

# Training time grows much faster than a string's length, so longer ones are cut.
CHUNK_BASES = 1000
_AMBIGUOUS_TO_N = str.maketrans(dict.fromkeys(set(IUPAC) - set(LETTERS), "N"))


def chunks(records: Iterable[tuple[str, str]], regions: Intervals | None) -> Iterator[str]:
    """Chunks of the regions; or, with None, the genome's chunks that hold no N."""
    for name, sequence in records:
        for start, end in [(0, len(sequence))] if regions is None else regions.get(name, ()):
            for at in range(start, end, CHUNK_BASES):
                chunk = sequence[at : min(at + CHUNK_BASES, end)].translate(_AMBIGUOUS_TO_N)
                if regions is not None or "N" not in chunk:
                    yield chunk


def sample(pool: Iterable[str], max_bases: int) -> list[str]:
    """A seeded, uniform sample that fits `max_bases`, holding no more than that at any time."""
    draws, bases = random.Random(42), 0
    kept: list[tuple[float, str]] = []
    for chunk in pool:
        heapq.heappush(kept, (draws.random(), chunk))
        bases += len(chunk)
        while bases > max_bases:
            bases -= len(heapq.heappop(kept)[1])
    return [chunk for _, chunk in kept]


def train_bpe(texts: Iterable[str], settings: Merges) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token=UNKNOWN))
    trainer = trainers.BpeTrainer(
        vocab_size=settings.max_vocab_size,
        min_frequency=settings.min_frequency,
        special_tokens=list(SPECIALS),
        initial_alphabet=list(LETTERS),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
