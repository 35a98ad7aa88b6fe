"""The stored sessions of a run. They are read one at a time, so a large run takes little memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from snakelm.collab.sessions.session import Session
from snakelm.runtime.files import read_jsonl, write_jsonl
from snakelm.runtime.journal import Journal

SESSIONS = "sessions.jsonl"
Key = tuple[str, int]


class SessionLog:
    def __init__(self, folder: Path) -> None:
        self._journal = Journal(folder / SESSIONS)
        self._offsets: dict[Key, int] = {}
        # Failed sessions are played again by the next attempt.
        self.completed: set[Key] = set()
        offset = 0
        with self._journal.path.open("rb") as stream:
            for line in stream:
                self._note(Session(**orjson.loads(line)), offset)
                offset += len(line)

    def _note(self, session: Session, offset: int) -> None:
        self._offsets[session.profile, session.index] = offset
        if session.status == "completed":
            self.completed.add((session.profile, session.index))

    def add(self, session: Session) -> None:
        offset = self._journal.path.stat().st_size
        self._journal.append(session)
        self._note(session, offset)

    def __getitem__(self, key: Key) -> Session:
        with self._journal.path.open("rb") as stream:
            stream.seek(self._offsets[key])
            return Session(**orjson.loads(stream.readline()))

    def settle(self, planned: Iterable[Key]) -> None:
        """Leave exactly one record per planned session, in the plan's order."""
        write_jsonl(self._journal.path, map(self.__getitem__, planned))


def read_sessions(file: Path) -> Iterator[Session]:
    return (Session(**row) for row in read_jsonl(file))
