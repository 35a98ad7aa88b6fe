"""New sequences, from FASTA or from a table."""

from pathlib import Path

from snakelm.dna.data.genome import read_fasta
from snakelm.dna.data.table import read_table
from snakelm.dna.settings import Columns

FASTA_SUFFIXES = {".fa", ".fasta", ".fna", ".fas"}


def read_unlabelled(file: Path, run: Columns) -> tuple[str, list[object], list[list[str]]]:
    """What names a row, each row's name, and the sequence columns."""
    if FASTA_SUFFIXES.intersection(Path(file.name.lower()).suffixes):
        names, sequences = zip(*read_fasta(file), strict=True)
        return "record", list(names), [list(sequences)]
    table = read_table(file, run, labelled=False)
    return "line", list(table.lines), table.sequences
