"""Make an exported tokenizer read raw bases as snakelm does, with no code of its own."""

from collections.abc import Iterator
from pathlib import Path

from tokenizers import Regex, normalizers

from snakelm.dna.data.genome import IUPAC
from snakelm.dna.settings import EncodeRun
from snakelm.dna.tokens.tokenizer import AS_TRAINED, DnaTokenizer
from snakelm.runtime.files import read_json, write_json, write_text

SETTINGS = "tokenizer_config.json"


def _upper_case() -> Iterator[normalizers.Replace]:
    return (normalizers.Replace(letter.lower(), letter) for letter in IUPAC)


def _overlapping_kmers(k: int) -> Iterator[normalizers.Replace]:
    """A replacement cannot copy what it matched, so each letter has a rule for each distance.

    Every base starts a word, and the bases after it are added to that word in lower case.
    """
    yield from (normalizers.Replace(letter, f"{letter} ") for letter in IUPAC)
    for between in range(k - 1):
        for letter in IUPAC:
            later = Regex(rf" (?=(?:[A-Z][a-z]* ){{{between}}}{letter})")
            yield normalizers.Replace(later, f"{letter.lower()} ")
    # The last words are short. The first stays, as all of a sequence that is shorter than k.
    yield normalizers.Replace(Regex(rf" [A-Z](?![a-z]{{{k - 1}}})[a-z]*"), "")
    yield from _upper_case()


def make_standalone(folder: Path, run: EncodeRun, pairs: bool) -> bool:
    """Returns whether it takes raw bases, which one written in Python cannot be made to."""
    own = DnaTokenizer(folder, run)
    settings = read_json(folder / SETTINGS) | {"model_max_length": run.max_tokens}
    if backend := own.backend():
        steps = [normalizers.Replace(Regex(r"\s+"), ""), *_upper_case()]
        if run.kmer and not pairs:
            bases = run.max_tokens - sum(map(len, own.marks())) + run.kmer - 1
            steps.append(normalizers.Replace(Regex(rf"\A.{{{bases}}}\K.+"), ""))
        steps += _overlapping_kmers(run.kmer) if run.kmer else ()
        backend.no_truncation()
        write_text(folder / AS_TRAINED, backend.to_str())
        backend.normalizer = normalizers.Sequence([*steps, *filter(None, [backend.normalizer])])
        write_text(folder / "tokenizer.json", backend.to_str())
        # A tokenizer of a named class would build its own normaliser. No token types were trained.
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
        settings["model_input_names"] = ["input_ids", "attention_mask"]
    write_json(folder / SETTINGS, settings)
    return bool(backend) or not run.kmer
