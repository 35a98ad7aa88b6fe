"""Learn BPE merges from one pool of sequence: the genome, or one category of its regions."""

from snakelm.dna.analysis.strata import read_regions
from snakelm.dna.data.genome import read_fasta
from snakelm.dna.settings import MergesRun
from snakelm.dna.tokens.merges import chunks, sample, train_bpe
from snakelm.errors import InputError
from snakelm.runtime.files import write_text
from snakelm.runtime.job import Job, Summary, run_stage


def learn_merges(job: Job) -> Summary:
    run, genome = job.settings(MergesRun), job.inputs["genome"]
    regions = None if run.pool == "genome" else read_regions(job.inputs["strata"], run.pool)
    texts = sample(chunks(read_fasta(genome, run.chromosomes), regions), run.max_bases)
    if not texts:
        raise InputError(genome, f"has no usable sequence for the {run.pool} pool")
    bases = sum(map(len, texts))
    job.say(f"learning merges from {bases:,} bases")
    tokenizer = train_bpe(texts, run)
    write_text(job.folder / "tokenizer.json", tokenizer.to_str())
    return {"bases": bases, "vocab_size": tokenizer.get_vocab_size()}


if __name__ == "__main__":
    run_stage(learn_merges)
