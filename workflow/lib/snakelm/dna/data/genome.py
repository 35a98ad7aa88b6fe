"""Read FASTA one record at a time, in upper case."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

from snakelm.errors import InputError
from snakelm.runtime.files import open_text

IUPAC = "ACGTNRYKMSWBDHV"
_LETTERS = IUPAC.encode()
_COMPLEMENTS = str.maketrans(IUPAC, "TGCANYRMKSWVHDB")
MAX_RECORD_BASES = 1_000_000_000


def clean_sequence(text: str) -> str:
    """Upper case and without blanks. Raises ValueError if it is not DNA."""
    first, *rest = words = text.upper().split() or [""]
    # DNABERT saves a sequence as its overlapping k-mers; GenBank's blocks of ten do not overlap.
    overlap = 1 < len(first) < 10 and all(a[1:] == b[:-1] for a, b in pairwise(words))
    sequence = first + "".join((word[-1] for word in rest) if overlap else rest)
    if foreign := sequence.encode().translate(None, _LETTERS):
        raise ValueError(f"{foreign.decode()[0]!r} is not a DNA letter ({IUPAC})")
    return sequence


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENTS)[::-1]


def either_strand(sequence: str) -> str:
    """The same for a sequence and its reverse complement."""
    return min(sequence, reverse_complement(sequence))


def _records(path: Path) -> Iterator[tuple[int, str, str]]:
    name, start, bases = None, 0, bytearray()
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith(">"):
                if name is not None:
                    yield start, name, bases.decode()
                name, start, bases = next(iter(line[1:].split()), ""), number, bytearray()
            elif name is None and line.strip() and not line.startswith((";", "#")):
                raise InputError(path, "is not FASTA: a record must start with >name", number)
            elif not line.startswith((";", "#")):
                try:
                    bases += clean_sequence(line).encode()
                except ValueError as error:
                    raise InputError(path, str(error), number) from None
                if len(bases) > MAX_RECORD_BASES:
                    raise InputError(path, f"{name} is over {MAX_RECORD_BASES:,} bases", number)
    if name is None:
        raise InputError(path, "has no FASTA record")
    yield start, name, bases.decode()


def read_fasta(path: Path, only: Collection[str] | None = None) -> Iterator[tuple[str, str]]:
    seen = set()
    for line, name, sequence in _records(path):
        if not name or name in seen or not sequence:
            cause = "is named twice" if name in seen else "needs a name and a sequence"
            raise InputError(path, f"record >{name} {cause}", line)
        seen.add(name)
        if only is None or name in only:
            yield name, sequence
    if missing := sorted(set(only or ()) - seen):
        raise InputError(path, f"has no record {', '.join(missing)}, which dna.chromosomes lists")
