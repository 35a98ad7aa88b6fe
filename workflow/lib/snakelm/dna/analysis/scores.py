"""Stream conservation scores from bedGraph or bigWig files."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snakelm.errors import InputError
from snakelm.runtime.files import open_text

BIGWIG_SUFFIXES = (".bw", ".bigwig")
SUFFIXES = (*BIGWIG_SUFFIXES, ".bedgraph", ".bedgraph.gz", ".bg", ".bg.gz")
BLOCK_CHARACTERS = 1 << 22
BIGWIG_WINDOW = 1_000_000
_ROW = np.dtype([("chrom", "O"), ("start", "i8"), ("end", "i8"), ("score", "f8")])
_NOT_DATA = ("#", "track", "browser")


@dataclass(frozen=True)
class Scores:
    """Rows of one chromosome: 0-based, with the end excluded."""

    chrom: str
    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray


def _parse(lines: list[str]) -> np.ndarray:
    rows = np.loadtxt(lines, _ROW, comments=None, ndmin=1)
    if not np.all(
        (rows["start"] >= 0) & (rows["end"] > rows["start"]) & np.isfinite(rows["score"])
    ):
        raise ValueError
    return rows


def _is_data(line: str) -> bool:
    return not (line.isspace() or line.startswith(_NOT_DATA))


def _bad_line(path: Path, lines: list[str], first: int) -> InputError:
    for number, line in enumerate(lines, first):
        try:
            _ = _is_data(line) and len(_parse([line]))
        except ValueError:
            cause = "must be chromosome, start, a larger end and a score, between tabs or spaces"
            return InputError(path, f"{cause}: {line[:80].strip()!r}", number)
    raise AssertionError("a block failed to parse, and none of its lines does")


def _bedgraph(path: Path) -> Iterator[Scores]:
    first = 1
    with open_text(path) as stream:
        while lines := stream.readlines(BLOCK_CHARACTERS):
            if data := list(filter(_is_data, lines)):
                try:
                    rows = _parse(data)
                except ValueError:
                    raise _bad_line(path, lines, first) from None
                changes = np.flatnonzero(rows["chrom"][1:] != rows["chrom"][:-1]) + 1
                for part in np.split(rows, changes):
                    yield Scores(part["chrom"][0], part["start"], part["end"], part["score"])
            first += len(lines)


def _bigwig(path: Path, only: Collection[str] | None) -> Iterator[Scores]:
    import pyBigWig

    try:
        track = pyBigWig.open(str(path.resolve()))
    except RuntimeError:
        raise InputError(path, "is not a bigWig file") from None
    with track:
        for chrom, length in track.chroms().items():
            for start in range(0, length if only is None or chrom in only else 0, BIGWIG_WINDOW):
                found = track.intervals(chrom, start, min(start + BIGWIG_WINDOW, length))
                rows = np.array(found or ()).reshape(-1, 3)
                # A row that crosses a window's edge belongs to the window where it starts.
                rows = rows[(rows[:, 0] >= start) & np.isfinite(rows[:, 2])]
                if len(rows):
                    yield Scores(chrom, rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2])


def _score_files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = sorted(file for file in source.iterdir() if file.name.lower().endswith(SUFFIXES))
    if not files:
        raise InputError(source, f"has no file that ends in {', '.join(SUFFIXES)}")
    return files


def read_scores(
    sources: Iterable[Path], lengths: Mapping[str, int], only: Collection[str] | None
) -> Iterator[Scores]:
    """The rows of the chromosomes in `only` (None: all), checked against the genome's `lengths`."""
    for file in (file for source in sources for file in _score_files(source)):
        is_bigwig, names = file.suffix.lower() in BIGWIG_SUFFIXES, set()
        for rows in _bigwig(file, only) if is_bigwig else _bedgraph(file):
            names.add(rows.chrom)
            if only is not None and rows.chrom not in only:
                continue
            if rows.chrom not in lengths:
                cause = f"chromosome {rows.chrom} is not in the FASTA, which has"
                raise InputError(file, f"{cause} {', '.join(list(lengths)[:30])}")
            if (last := rows.starts.max()) >= lengths[rows.chrom]:
                cause = f"scores {rows.chrom} at {last:,}, past its end in the FASTA"
                raise InputError(file, f"{cause}; are both of one assembly?")
            yield Scores(
                rows.chrom, rows.starts, rows.ends.clip(max=lengths[rows.chrom]), rows.values
            )
        if not names and only is None:
            raise InputError(file, "has no scores")
