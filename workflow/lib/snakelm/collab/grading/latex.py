"""LaTeX as it comes out of a model's JSON."""

import re

# JSON decodes the start of \frac, \boxed, \right, \times or \neq to a control character.
_DAMAGE = re.compile(
    r"[\f\x08]|\r(?=[a-z])"
    r"|\t(?=(?:imes|ext[a-z]*|heta|anh?|au|[fb]rac|binom|riangle|ilde|o)(?![A-Za-z]))"
    r"|\n(?=(?:eq|abla|otin|mid)(?![A-Za-z]))"
)
_ESCAPES = {"\f": r"\f", "\x08": r"\b", "\r": r"\r", "\t": r"\t", "\n": r"\n"}
_BOX = re.compile(r"\\(?:boxed|fbox)(?![A-Za-z])\s*")


def repair(text: str) -> str:
    text = _DAMAGE.sub(lambda match: _ESCAPES[match[0]], text)
    # Escaped once too often. Inside a matrix, two backslashes end a row.
    return text if r"\begin" in text else re.sub(r"\\\\(?=[A-Za-z]{2}|[()])", r"\\", text)


def box_spans(text: str) -> list[tuple[int, int, str]]:
    """Where each closed box starts and ends, and what is in it."""
    found, at = [], 0
    while opening := _BOX.search(text, at):
        at = opening.end()
        if not text.startswith("{", at):
            if bare := re.compile(r"[^\s$]+").match(text, at):
                found.append((opening.start(), bare.end(), bare[0]))
            continue
        depth = 0
        for brace in re.compile(r"\\.|[{}]").finditer(text, at):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                found.append((opening.start(), brace.end(), text[at + 1 : brace.start()].strip()))
                at = brace.end()
                break
        else:
            break
    return found


def boxes(text: str) -> list[str]:
    return [content for *_, content in box_spans(text)]
