"""A GPU's fast paths are taken only after they have matched the plain ones in this process.

They rest on compilers, drivers and vLLM's internals, which differ from one machine to the next.
"""

import logging
from collections.abc import Callable

from snakelm.errors import EngineDown, Interrupted

log = logging.getLogger(__name__)
TAKEN = "taken"
_outcomes: dict[str, str] = {}


class Differs(Exception):
    """A fast path ran, and did not give the plain one's result."""


def holds(name: str, check: Callable[[], None]) -> bool:
    """Whether `check` passes. The outcome goes to the log and to the attempt's record."""
    try:
        check()
    except (EngineDown, Interrupted):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        _outcomes[name] = f"not taken ({cause})"
        log.warning("%s failed its check; taking the plain, slower path", name, exc_info=True)
        return False
    _outcomes[name] = TAKEN
    return True


def take_outcomes() -> dict[str, str]:
    """The outcomes since the last call."""
    return {name: _outcomes.pop(name) for name in list(_outcomes)}
