"""Divide each chromosome into conserved, neutral and accelerated regions, by phyloP."""

from snakelm.dna.analysis.strata import stratify
from snakelm.dna.settings import StrataRun
from snakelm.runtime.job import Job, Summary, run_stage


def stratify_genome(job: Job) -> Summary:
    return stratify(
        job.inputs["genome"], job.named("scores").values(), job.settings(StrataRun), job.folder
    )


if __name__ == "__main__":
    run_stage(stratify_genome)
