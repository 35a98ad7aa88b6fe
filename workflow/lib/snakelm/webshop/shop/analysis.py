"""Text to search terms, as Lucene's English analyser does it."""

from functools import lru_cache

import regex
import Stemmer
import xxhash

STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then "
    "there these they this to was will with".split()
)

# Unicode word boundaries (UAX #29), keeping only the pieces that Lucene keeps.
_MARKS = r"[\p{WB=Extend}\p{WB=Format}\p{WB=ZWJ}]*"
_LETTER = rf"[\p{{WB=ALetter}}\p{{WB=Hebrew_Letter}}]{_MARKS}"
_DIGIT = rf"\p{{WB=Numeric}}{_MARKS}"
_JOINER = rf"(?:\p{{WB=ExtendNumLet}}{_MARKS})"
_MID = r"\p{WB=MidNumLet}\p{WB=Single_Quote}"
_LETTERS = rf"{_LETTER}(?:[\p{{WB=MidLetter}}{_MID}]{_MARKS}(?={_LETTER}))?"
_DIGITS = rf"{_DIGIT}(?:[\p{{WB=MidNum}}{_MID}]{_MARKS}(?={_DIGIT}))?"
_RUN = rf"(?:(?:{_LETTERS}|{_DIGITS})++|(?:\p{{WB=Katakana}}{_MARKS})++)"
_PICTURE = rf"\p{{Extended_Pictographic}}{_MARKS}"
_WORD = regex.compile(
    rf"(?<!{_JOINER}){_JOINER}*+{_RUN}(?:{_JOINER}++{_RUN})*+{_JOINER}*+"
    rf"|{_PICTURE}(?:(?<=\u200d){_PICTURE})*|\p{{WB=Regional_Indicator}}{{2}}"
    rf"|[\p{{Han}}\p{{Hiragana}}★]{_MARKS}|\p{{Line_Break=Complex_Context}}+"
)
_PORTER = Stemmer.Stemmer("porter", 0)


def stem(word: str) -> str:
    """Porter's revised algorithm, which departs from the published one in three rules."""
    if len(word) <= 2:
        return word
    stemmed = _PORTER.stemWord(word)
    for ending, revised in (("logi", "log"), ("bli", "ble")):
        if stemmed.endswith(ending) and regex.search("[aeiouy][^aeiou]", stemmed[: -len(ending)]):
            return _PORTER.stemWord(stemmed.removesuffix(ending) + revised)
    return stemmed


@lru_cache(maxsize=1 << 18)
def _terms_of_piece(piece: str) -> tuple[int, ...]:
    words = (word.removesuffix("'s").removesuffix("’s") for word in _WORD.findall(piece))
    stems = (stem(word) for word in words if word not in STOP_WORDS)
    return tuple(xxhash.xxh3_64_intdigest(stemmed.encode()) >> 1 for stemmed in stems)


def terms(text: str) -> list[int]:
    """Terms are 63-bit hashes, so that an index needs no dictionary in memory."""
    return [term for piece in text.lower().split() for term in _terms_of_piece(piece)]
