"""A server's key, from the environment."""

import os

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
