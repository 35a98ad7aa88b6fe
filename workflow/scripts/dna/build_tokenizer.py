"""Cut the merges to size, and combine the pools."""

from itertools import combinations

from snakelm.dna.settings import TokenizerRun
from snakelm.dna.tokens.vocabulary import first_tokens, make_tokenizer
from snakelm.runtime.files import read_json, write_text
from snakelm.runtime.job import Job, Summary, run_stage


def build_tokenizer(job: Job) -> Summary:
    run = job.settings(TokenizerRun)
    pools = {pool: read_json(file)["model"] for pool, file in job.inputs.items()}
    tokenizer = make_tokenizer(run, pools)
    write_text(job.folder / "tokenizer.json", tokenizer.to_str())
    size = tokenizer.get_vocab_size()
    if not run.kmer and size < run.vocab_size:
        job.say(f"only {size} of {run.vocab_size} tokens: few pairs reach merges.min_frequency")
    sets = {pool: set(first_tokens(learnt, run.vocab_size)) for pool, learnt in pools.items()}
    overlaps = {
        f"{a}/{b}": len(sets[a] & sets[b]) / len(sets[a] | sets[b])
        for a, b in combinations(sets, 2)
    }
    return {"vocab_size": size, "jaccard": overlaps}


if __name__ == "__main__":
    run_stage(build_tokenizer)
