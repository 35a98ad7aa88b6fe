"""Failures that are reported as a message, without a traceback."""


class SnakelmError(Exception):
    """A failure whose message tells the user the cause."""


class InputError(SnakelmError):
    """A user's file cannot be read as it is."""

    def __init__(self, path: object, cause: str, line: int | None = None) -> None:
        super().__init__(str(path), cause, line)

    def __str__(self) -> str:
        path, cause, line = self.args
        return f"{path}, line {line}: {cause}" if line else f"{path}: {cause}"


class Interrupted(SnakelmError):
    """The job was told to stop; what it had done is saved."""


class EngineDown(SnakelmError):
    """The engine is gone; no later request can succeed."""


class SpendingLimit(Interrupted):
    """The next request could cost more than is left."""
