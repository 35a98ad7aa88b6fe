"""A random genome with planted motifs, and tasks that ask which motif a sequence holds."""

import random

from snakelm.runtime.files import write_text
from snakelm.runtime.job import Job, Summary, run_stage

MOTIFS = ("TATAAAAG", "GGGGCGGG", "CACGTGAC")
GENOME_SEGMENTS = 2000
SEGMENT_BASES = 100
TASK_BASES = 48
ROWS = {"train": 1200, "dev": 200, "test": 200}
# Task -> label -> the motif that its sequences hold.
TASKS = {
    "one_motif": {"0": "", "1": MOTIFS[0]},
    "which_motif": dict(zip(("tata_box", "gc_box", "e_box"), MOTIFS, strict=True)),
}


def _planted(draws: random.Random, length: int, motif: str) -> str:
    background = "".join(draws.choices("ACGT", k=length - len(motif)))
    at = draws.randrange(len(background))
    return background[:at] + motif + background[at:]


def generate_dna(job: Job) -> Summary:
    draws, files = random.Random(0), job.product("files")
    segments, scores = [], []
    for start in range(0, GENOME_SEGMENTS * SEGMENT_BASES, SEGMENT_BASES):
        # Segments with many motifs are the conserved ones, as regulatory sequence tends to be.
        motifs = 5 if draws.random() < 0.1 else 1
        segments.append(
            "".join(
                _planted(draws, SEGMENT_BASES // motifs, draws.choice(MOTIFS))
                for _ in range(motifs)
            )
        )
        scores.append(f"chr1\t{start}\t{start + SEGMENT_BASES}\t{draws.gauss(motifs / 2, 1):.3f}\n")
    write_text(files / "genome.fa", "\n".join([">chr1", *segments, ""]))
    write_text(files / "phylop.bedGraph", "".join(scores))
    for task, motif_of in TASKS.items():
        for split, count in ROWS.items():
            labels = draws.choices(list(motif_of), k=count)
            rows = "".join(
                f"{_planted(draws, TASK_BASES, motif_of[label])},{label}\n" for label in labels
            )
            write_text(files / "tasks" / task / f"{split}.csv", f"sequence,label\n{rows}")
    return {"bases": GENOME_SEGMENTS * SEGMENT_BASES, "tasks": list(TASKS)}


if __name__ == "__main__":
    run_stage(generate_dna)
