"""New sequences, from FASTA or a table; or variants, as a reference and an alternative each."""

import csv
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from snakelm.dna.data.genome import clean_sequence, read_fasta
from snakelm.dna.data.header import HEADER_WITHIN_LINES, plain_names
from snakelm.dna.data.intervals import on_chromosomes
from snakelm.dna.data.layout import FASTA_SUFFIXES, is_bed
from snakelm.dna.data.table import read_table, text_rows
from snakelm.dna.settings import Columns
from snakelm.errors import InputError
from snakelm.runtime.files import open_text

ALLELES = [("ref", "alt"), ("reference", "alternative"), ("ref_sequence", "alt_sequence")]
CHROMOSOMES, POSITIONS = ("chrom", "chr", "chromosome"), ("pos", "position")


@dataclass(frozen=True)
class Unlabelled:
    # The cells that name each row.
    names: list[dict[str, object]]
    columns: list[list[str]]
    # Then the two columns are each row's reference and alternative.
    are_variants: bool = False


def _variant_header(file: Path) -> tuple[list[str], int, str] | None:
    with open_text(file) as stream:
        lines = ((n, line) for n, line in enumerate(stream, 1) if not line.startswith("##"))
        for (number, line), separator in product(islice(lines, HEADER_WITHIN_LINES), "\t,;|"):
            names = plain_names(next(csv.reader([line[:100_000]], delimiter=separator), []))
            if any(set(pair) <= set(names) for pair in ALLELES):
                return names, number, separator
    return None


def _at_positions(
    file: Path,
    names: list[str],
    rows: list[tuple[int, dict[str, str]]],
    genome: Path | None,
    bases: int,
) -> Unlabelled:
    chrom, pos = (next(n for n in own if n in names) for own in (CHROMOSOMES, POSITIONS))
    ref, alt = next(pair for pair in ALLELES if set(pair) <= set(names))
    places, named = [], list[dict[str, object]]()
    for line, row in rows:
        try:
            start, old = int(row[pos]) - 1, clean_sequence(row[ref])
            alleles = [clean_sequence(allele) for allele in row[alt].split(",")]
        except ValueError as error:
            raise InputError(
                file, f"needs a position, and alleles as bases: {error}", line
            ) from None
        places += [(line, row[chrom], start, start + len(old))] * len(alleles)
        site = {"line": line, "chrom": row[chrom], "pos": start + 1, "ref": old}
        named += [site | {"alt": allele} for allele in alleles]
    columns = [[""] * len(places) for _ in "12"]
    for index, chromosome in on_chromosomes(file, genome, places):
        (line, _, start, end), own = places[index], named[index]
        if (there := chromosome[start:end]) != own["ref"] or start < 0:
            cause = f"has {own['ref']} where the genome has {there}; positions count from 1"
            raise InputError(file, cause, line)
        before = chromosome[max(0, start - bases // 2) : start]
        for column, allele in zip(columns, (own["ref"], own["alt"]), strict=True):
            column[index] = f"{before}{allele}{chromosome[end : end + bases]}"[:bases]
    return Unlabelled(named, columns, are_variants=True)


def read_unlabelled(file: Path, run: Columns, genome: Path | None, bases: int) -> Unlabelled:
    """A variant that is given by its position gets a window of `bases` around it."""
    if FASTA_SUFFIXES.intersection(Path(file.name.lower()).suffixes):
        records, sequences = zip(*read_fasta(file), strict=True)
        return Unlabelled([{"record": name} for name in records], [list(sequences)])
    is_text = not is_bed(file) and file.suffix.lower() != ".parquet"
    if header := is_text and _variant_header(file):
        names = header[0]
        if set(CHROMOSOMES) & set(names) and set(POSITIONS) & set(names):
            cells = text_rows(file, *header)
            rows = [
                (line, dict(zip(names, map(str.strip, row), strict=False))) for line, row in cells
            ]
            if not rows:
                raise InputError(file, "has no rows")
            return _at_positions(file, names, rows, genome, bases)
        pair = next(pair for pair in ALLELES if set(pair) <= set(names))
        run = run.model_copy(update={"sequence_columns": list(pair)})
    table = read_table(file, run, labelled=False, genome=genome)
    if header and min(map(len, table.sequences[0])) == 1:
        raise InputError(file, "has alleles, not whole sequences, so it needs `chrom` and `pos`")
    return Unlabelled([{"line": line} for line in table.lines], table.sequences, bool(header))
