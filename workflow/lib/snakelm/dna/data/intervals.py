"""Intervals of a genome: BED files, and their sequences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from snakelm.dna.data.genome import read_fasta, reverse_complement
from snakelm.dna.data.header import plain_names
from snakelm.errors import InputError
from snakelm.runtime.files import open_text

BED_COLUMNS = ("chrom", "start", "end", "label", "score", "strand")
# Line, chromosome, start and end.
Place = tuple[int, str, int, int]


def read_bed_lines(path: Path) -> tuple[list[str], list[tuple[Place, list[str]]]]:
    """The columns' names, from a header if there is one; and each interval with its cells."""
    names, rows = list(BED_COLUMNS), list[tuple[Place, list[str]]]()
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]
            chrom, start, end, *_ = *cells, "", "", ""
            if not rows and start.lower().endswith("start") and end.lower().endswith("end"):
                names[3:] = plain_names(cells[3:])
            elif chrom and not chrom.startswith(("#", "track", "browser")):
                if not (start.isdecimal() and end.isdecimal() and int(start) <= int(end)):
                    cause = "must start with a chromosome, a start and an end"
                    raise InputError(path, cause, number)
                rows.append(((number, chrom, int(start), int(end)), cells))
    return names, rows


def on_chromosomes(
    path: Path, genome: Path | None, places: Sequence[Place]
) -> Iterator[tuple[int, str]]:
    """The index of each of `path`'s places, with its whole chromosome. One is held at a time."""
    if not genome:
        raise InputError(path, "holds places in a genome, so dna.genome must be set")
    wanted = defaultdict(list)
    for index, (_, chrom, *_) in enumerate(places):
        wanted[chrom].append(index)
    for name, sequence in read_fasta(genome):
        for index in wanted.pop(name, ()):
            if places[index][3] > len(sequence):
                cause = f"goes past the end of {name}, at {len(sequence):,}; is it another build?"
                raise InputError(path, cause, places[index][0])
            yield index, sequence
    for chrom, (index, *_) in wanted.items():
        cause = f"{chrom} is not in {genome}, whose records are named like {name}"
        raise InputError(path, cause, places[index][0])


def bed_rows(
    path: Path, genome: Path | None, max_bases: int
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """As a table with a `sequence` column. A BED file's fourth column is its label."""
    names, rows = read_bed_lines(path)
    names = names[: min((len(cells) for _, cells in rows), default=len(names))]
    sequences, strand = [""] * len(rows), names.index("strand") if "strand" in names else 0
    for index, chromosome in on_chromosomes(path, genome, [place for place, _ in rows]):
        (line, _, start, end), cells = rows[index]
        if end - start > max_bases:
            raise InputError(path, f"is an interval of over {max_bases:,} bases", line)
        forward = chromosome[start:end]
        sequences[index] = reverse_complement(forward) if cells[strand] == "-" else forward
    pairs = zip(rows, sequences, strict=True)
    return ["sequence", *names], ((place[0], [own, *cells]) for (place, cells), own in pairs)
