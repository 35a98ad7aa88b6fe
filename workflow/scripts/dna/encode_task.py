"""Tokenise a task once for one model, after checking that the model can read the result."""

from snakelm.dna.data.layout import SPLITS
from snakelm.dna.data.rows import Rows
from snakelm.dna.data.tasks import FACTS, stored_batches
from snakelm.dna.settings import EncodeRun
from snakelm.dna.tokens.tokenizer import fitting_tokenizer
from snakelm.dna.tokens.views import encode_rows
from snakelm.errors import InputError
from snakelm.runtime.files import read_json, write_json
from snakelm.runtime.job import Job, Summary, run_stage

MAX_UNKNOWN_SHARE = 0.3
MODEL_FACTS = ("classes", "sequences_per_row", "kind", "metric", "centre", "scale")


def encode_task(job: Job) -> Summary:
    run, model = job.settings(EncodeRun), job.inputs["model"]
    tokenizer, verified = fitting_tokenizer(model, job.inputs["tokenizer"], run)
    folder = job.product("tokens")
    rows = cut = tokens = unknown = 0
    for split in SPLITS:
        parts = []
        for sequences, labels in stored_batches(job.inputs["task"], split):
            part, shortened = encode_rows(tokenizer, sequences, labels, run)
            parts.append(part)
            cut += sum(shortened)
        encoded = Rows.join(parts)
        encoded.save(folder / f"{split}.npz")
        rows, tokens = rows + len(encoded), tokens + len(encoded.tokens)
        unknown += int((encoded.tokens == tokenizer.special_id("unk")).sum())
    # A k-mer tokenizer reads a whole sequence as one unknown word, between its special tokens.
    if unknown > MAX_UNKNOWN_SHARE * tokens:
        raise InputError(
            tokenizer.path, "knows little of these sequences; does the model need `kmer`?"
        )
    tokenizer.save(folder / "tokenizer")
    facts = read_json(job.inputs["task"] / FACTS)
    read = {name: facts[name] for name in MODEL_FACTS if name in facts}
    write_json(folder / "encoding.json", read | {"pad_id": tokenizer.pad_id})
    return {
        "tokenizer_verified": verified,
        "mean_tokens": tokens / rows,
        "truncated_share": cut / rows,
        "unknown_share": unknown / tokens,
    }


if __name__ == "__main__":
    run_stage(encode_task)
