"""Find the one answer that a draft's words commit to, if there plainly is one."""

import re

from snakelm.collab.math_compare import equal
from snakelm.collab.math_notation import MATH_WORDS, without_units

_DELIMITED = r"\$\$.+?\$\$|\$[^$]+\$|\\\(.+?\\\)|\\\[.+?\\\]"
# A run of mathematics: anything but words, which have two letters or more.
_ATOM = (
    r"\\begin\{.*?\\end\{\w+\}|\\[A-Za-z]+|[^A-Za-z\n]"
    rf"|(?<![A-Za-z'])(?:{MATH_WORDS}|[A-Za-z])(?![A-Za-z'])"
)
_SPAN = re.compile(rf"{_DELIMITED}|(?:(?!{_DELIMITED})(?:{_ATOM}))+", re.DOTALL)
_SENTENCE = re.compile(rf"(?:{_DELIMITED}|[^\n.;]|\.(?=\S))+", re.DOTALL)
# Words that hedge, deny, bound or compute: near one, a number may not be what is asserted.
_DOUBT = re.compile(
    r"\?|n't\b|(?<!\\)\b(?:not|no|never|neither|nor|either|or|between|maybe|perhaps|might|could|possibly"
    r"|cannot|guess|unsure|than|least|most|over|under|above|below|if|unless|except|step|needs?|yet"
    r"|far|wrong|incorrect|mistake|said|says|claims?|thought|candidates?|try|tried|suppose|assume"
    r"|hints?|next|but|however|wait|actually|instead|correction|corrected|first|initially|remains?"
    r"|still|hundred|thousand|million|billion|dozen|squared|cubed|factorial|root|times|plus|twice"
    r"|half|base)\b",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\b(?:wait|actually|correction|wrong|incorrect|mistake|instead|should be|oops|maybe)\b",
    re.IGNORECASE,
)
# After an answer, any sign of a change of mind leaves the draft to the judge.
_WAVERING = re.compile(
    rf"{_RETRACTION.pattern}|\?|\bno\s*[,.!:]|\b(?:sorry|hm+|nope|scratch|ignore|disregard|error"
    r"|typo|perhaps|possibly|unless|unsure|not sure|can't tell|something else|second thoughts?"
    r"|re-?(?:check|do|calculat|comput|vis)\w*|correct(?:ed)? (?:value|answer|one) is|really|edit"
    r"|i (?:mean|meant|think|get|got)|make that|or rather|update|should have|misread|forgot|missed"
    r"|remains|(?:over|under|double-?)count\w*|(?:old|new|previous) (?:draft|answer))\b"
    r"|(?:n't|not)(?: be| look| seem)? (?:right|correct)",
    re.IGNORECASE,
)
# Before an answer, in its sentence: it is somebody else's, an earlier one, or one of several.
_DISOWNING = re.compile(
    r"\b(?:said|says|claim(?:s|ed)|suggest(?:s|ed)|thought|earlier|initially|at first|guess\w*"
    r"|maybe|might|whether)\b|\b(?:not|either)[\s$]*$",
    re.IGNORECASE,
)
# Where a value that stands first may be only a step.
_GOING_ON = re.compile(
    r"\b(?:then|so|now|next|therefore|thus|hence|final\w*|answer|result|total|get|gives|leaves"
    r"|needs?|still|step|or|not|but|plus|minus|(?:add|subtract|divid|multipl|doubl|halv)\w*)\b"
    r"|^\s*2[.)]",
    re.IGNORECASE | re.MULTILINE,
)
_ASSERTED = re.compile(r"(?:\b(?:is|it's|be|believe|say|get)|:)\s+\$?-?[\d./]+\$?$")
_MARKER = re.compile(r"\b(?:answer|result)\b(?: is\b:?|\s*[:=])", re.IGNORECASE)
# Parts of a sentence that explain or restate its value.
_REASON = re.compile(
    r",? \b(?:since|because|using|attained|achieved|reached|which|after)\b.*"
    r"|, (?:when|where|with|as|for|at|by|not (?=[-\d$]))\b.*"
    r"|^(?:using|since|with|after|given|from|by)\b.*?, (?=the |we |it )"
    r"|\s\((?=[^()]*[A-Za-z]{4})[^()]*\)$|^(?:it's|about|approximately|roughly) "
    r"|^(?:so|thus|hence|therefore),? (?=\\[(\[]|\$|[a-z] ?=)"
    r"|(?:≈|\\approx|(?:,|,? or) (?:about|approximately|roughly)) ?-?[\d.]+\$?$",
    re.IGNORECASE | re.DOTALL,
)
_VERB = re.compile(
    r"(?:\b(?:is|are|was|be|equals?|get|gives|has|measures|costs|takes|in|by|to|at|with)|:)"
    r"(?: (?:exactly|about|approximately|equal to|area|length))?\s*$",
    re.IGNORECASE,
)
_COPULA = re.compile(r"\b(?:is|are|equals)\b")
_COUNT = re.compile(r"there (?:are|is) (?:exactly )?(\d+) [a-z]{3,}(?: [a-z0-9]+)*", re.IGNORECASE)


def _spans(text: str) -> list[re.Match[str]]:
    return [
        span
        for span in _SPAN.finditer(text)
        if re.search(rf"\d|\\[A-Za-z]|\b(?:{MATH_WORDS})\b|[$=^]", span[0])
    ]


def _last_value(span: str, gold: str) -> str:
    """What a chain such as `5! = 120` ends in."""
    span = span.strip(" ,:*")
    left, _, value = span.rpartition("=")
    # `x^2 = 4` is a step on the way, whereas `x = 4` and `2 + 2 = 4` state a value.
    unsolved = re.search(
        r"(?<![A-Za-z\\])[A-Za-z]\s*[-+^*/]|[-+\d]\s*[A-Za-z]\b", left.split("=")[0]
    )
    return span if unsolved or "=" in gold or re.search(r"[<>,]|\\[lg]e", span) else value


def _stated(sentence: str, gold: str, marked: bool) -> str | None:
    """The value that one sentence asserts."""
    clause = sentence.strip()
    if _RETRACTION.search(clause) and not marked:
        return None
    for _ in range(2):
        clause = _REASON.sub("", clause).strip()
    if (count := _COUNT.fullmatch(clause)) and not re.search(
        r"\b(?:or|to|and|if|but|so)\b", clause
    ):
        return count[1]
    clause = without_units(clause)
    spans = _spans(clause)
    if _DOUBT.search(re.sub(_DELIMITED, "", clause)) or not spans:
        return None
    if not spans[0].start() and (
        len(spans) == 1 or re.match(r"\s*is the\b", clause[spans[0].end() :])
    ):
        return _last_value(spans[0][0], gold)
    before = [span for span in spans if _VERB.search(clause[: span.start()])]
    if marked or len(before) != 1:
        return None
    # With other numbers about, only the complement of the sentence's one `is` counts.
    verbs = list(_COPULA.finditer(clause))
    complement = len(verbs) == 1 and not clause[verbs[0].end() : before[0].start()].strip()
    alone = len(spans) == 1 or (
        complement and not re.search(r"\band\b|,", clause[before[0].end() :])
    )
    return _last_value(before[0][0], gold) if alone else None


def _lead(before: str) -> str:
    """The words of a sentence up to an answer."""
    return re.split(r"[.\n,]", before)[-1]


def may_be_withdrawn(answer: str, after: str, boxed: bool = False) -> bool:
    """Whether what follows an answer wavers, or ends a sentence on another value.

    An explanation's numbers stand before nouns, or in a calculation that ends in the answer.
    """
    for sentence in reversed(_SENTENCE.findall(after)):
        clause = without_units(_REASON.sub("", sentence)).rstrip(" .*)!")
        last = _spans(clause)[-1:]
        # A box is firmer: only a number that is asserted competes with it, and no further working.
        if last and last[0].end() == len(clause) and (not boxed or _ASSERTED.search(clause)):
            if not equal(answer, _last_value(last[0][0].strip("$ "), "")):
                return True
            break
    return bool(_WAVERING.search(after))


def _listed(sentence: str, gold: str) -> str | None:
    """Roots joined by `or` or `and`, which are a hedge unless the gold lists several too."""
    several = "," in gold and gold[0] not in "([" and r"\left" not in gold
    if not (several or r"\pm" in gold):
        return None
    roots = re.sub(r"^the (?:roots|solutions|values|zeros) are ", "", sentence, flags=re.IGNORECASE)
    parts = re.split(r",? (?:or|and) |, ", roots.strip())
    if len(parts) < 2 or not all(_SPAN.fullmatch(part) for part in parts):
        return None
    return ", ".join(_last_value(part.strip("$"), "") for part in parts)


def _leading(text: str) -> str | None:
    """A bare value that stands first, where what follows only explains it."""
    first, *rest = re.split(r"[.:]\s|\n| -- |—", text, maxsplit=1)
    bare = without_units(first).strip()
    if not rest or "=" in bare or text.startswith("1.") or not _SPAN.fullmatch(bare):
        return None
    return None if _GOING_ON.search(rest[0]) or may_be_withdrawn(bare, rest[0]) else bare


def committed(text: str, gold: str) -> str | None:
    if markers := list(_MARKER.finditer(text)):
        before, after = text[: markers[-1].start()], text[markers[-1].end() :].lstrip(" *\n")
        doubted = is_disowned(before) or re.search(r"\b(?:if|not|first)\b|n't", _lead(before))
        first = _SENTENCE.match(after)
        if not first or doubted or _WAVERING.search(after) or re.search(r"\(or\b", first[0]):
            return None
        answer = _listed(first[0], gold) or _stated(first[0], gold, marked=True)
        return None if answer and may_be_withdrawn(answer, after[first.end() :]) else answer
    sentences = [sentence for sentence in _SENTENCE.findall(text) if sentence.strip()]
    if len(sentences) == 1 and not _WAVERING.search(re.sub(r"^I (?:think|get|got) ", "", text)):
        stated = _listed(sentences[0], gold) or _stated(sentences[0], gold, marked=False)
        return stated or _leading(text)
    return _leading(text)


def is_disowned(before: str) -> bool:
    return bool(_DISOWNING.search(_lead(before)))


def has_value(text: str) -> bool:
    return bool(_spans(text))


def mentions(text: str, gold: str) -> bool:
    """Whether the gold stands in the main clause of a draft that marks no answer."""
    spans = [] if _MARKER.search(text) else _spans(_REASON.sub("", text.rstrip(".")))
    return any(equal(gold, _last_value(span[0], gold)) for span in spans)
