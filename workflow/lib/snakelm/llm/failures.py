"""Stop a stage in which too much fails."""

from snakelm.errors import SnakelmError

# With this many failures, and more failures than successes, there is no point in going on.
HOPELESS = 20


class FailureLimit:
    def __init__(self, what: str, planned: int, rate: float) -> None:
        self._what, self._planned, self._rate = what, planned, rate
        self.failed = self._seen = 0

    def count(self, error: str | None) -> None:
        self._seen += 1
        if error is None:
            return
        self.failed += 1
        hopeless = self.failed >= HOPELESS and self.failed > max(0.5, self._rate) * self._seen
        if hopeless or self.failed > self._rate * self._planned:
            raise SnakelmError(
                f"{self.failed} of {self._seen} {self._what} failed, of {self._planned} planned, "
                f"which is past max_failure_rate = {self._rate:g}. The last: {error}"
            )
