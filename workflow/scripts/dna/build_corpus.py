"""Cut the tokenised genome into training windows."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from snakelm.dna.data.genome import read_fasta
from snakelm.dna.settings import CorpusRun
from snakelm.dna.tokens.corpus import WINDOWS
from snakelm.dna.tokens.tokenizer import DnaTokenizer
from snakelm.errors import InputError
from snakelm.runtime.files import atomic
from snakelm.runtime.job import Job, Summary, run_stage

PIECE_BASES = 1_000_000
PIECES_AT_ONCE = 8


def _windows(
    tokenizer: DnaTokenizer, sequence: str, width: int, overlap: int
) -> Iterator[np.ndarray]:
    pieces = (
        sequence[at : at + PIECE_BASES + overlap] for at in range(0, len(sequence), PIECE_BASES)
    )
    rest = np.zeros(0, np.uint16)
    while some := list(islice(pieces, PIECES_AT_ONCE)):
        tokens = np.concatenate(
            [rest, *(np.array(ids, np.uint16) for ids in tokenizer.encode([some])[0])]
        )
        whole, rest = np.split(tokens, [len(tokens) // width * width])
        yield whole.reshape(-1, width)


def build_corpus(job: Job) -> Summary:
    run = job.settings(CorpusRun)
    tokenizer = DnaTokenizer(job.inputs["tokenizer"], run)
    size = max(tokenizer.vocabulary.values()) + 1
    if size > 1 << 16 or not {"mask", "pad"} <= tokenizer.special.keys():
        raise InputError(
            tokenizer.path, "needs [MASK], [PAD] and at most 65,536 tokens to pre-train"
        )
    # A k-mer that holds N is the unknown token, whose name holds one too.
    holds_n = np.zeros(size, bool)
    for token, number in tokenizer.vocabulary.items():
        holds_n[number] = "N" in token.upper()
    folder, kept, seen = job.product("corpus"), 0, 0
    with atomic(folder / WINDOWS) as scratch, scratch.open("wb") as stream:
        for name, sequence in read_fasta(job.inputs["genome"], run.chromosomes):
            for windows in _windows(tokenizer, sequence, run.positions, (run.kmer or 1) - 1):
                useful = windows[holds_n[windows].mean(1) < 0.5]
                stream.write(useful.tobytes())
                kept, seen = kept + len(useful), seen + len(windows)
                job.progress(f"{name}: {kept:,} windows")
    if kept < 2:
        raise InputError(
            job.inputs["genome"], f"gives {kept} window(s) of {run.positions} known tokens"
        )
    tokenizer.save(folder / "tokenizer")
    return {"windows": kept, "windows_dropped": seen - kept}


if __name__ == "__main__":
    run_stage(build_corpus)
