"""A server's key, from the environment."""

import os
import re

from snakelm.errors import SnakelmError


def api_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise SnakelmError(f"api_key_env: {variable} is not set")
    if not (key.isascii() and key.isprintable()):
        raise SnakelmError(
            f"api_key_env: {variable} holds a line break or another character that no key has"
        )
    return key


def without_key(text: str, key: str) -> str:
    """Servers quote a key that they refuse: whole, or with its middle starred or left out."""
    if not key:
        return text
    ends = "|".join(map(re.escape, (key[:8], key[-6:])))
    return re.sub(rf"[\w*.-]*(?:{ends}|\*\*\*)[\w*.-]*", "<key>", text.replace(key, "<key>"))
