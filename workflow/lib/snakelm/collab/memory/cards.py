"""Methods that extract when/then notes from each user message: all_memory, rag and rag_vector."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Protocol

import numpy as np
from pydantic import Field

from snakelm.collab.inputs.rules import when_then
from snakelm.collab.memory import Memory, memory_budget
from snakelm.collab.memory.user_vector import Projection, UserVector, gate, reward, whole_words
from snakelm.collab.sessions.calls import Calls, Form
from snakelm.collab.settings import SessionsRun
from snakelm.llm.engine import Message

TASK_TYPES = {
    "math": whole_words(
        r"maths?|equations?|solve|algebra|integral|prove|proof|probability|geometry|calculate"
    ),
    "coding": whole_words(r"code|coding|python|function|program|script|bug|debug|implement"),
    "writing": whole_words(r"write|writing|essay|email|letter|draft"),
    "explanation": whole_words(r"explain|explaining|explanation|why|describe"),
}
_UNIVERSAL = whole_words(r"always|any|anything|every|everything|all|general|generally")


class Card(Form):
    condition: Annotated[str, Field(max_length=128)]
    action: Annotated[str, Field(max_length=256)]
    confidence: Annotated[float, Field(ge=0, le=1)]


class Extraction(Form):
    preferences: Annotated[list[Card], Field(max_length=4)]


class Retriever(Protocol):
    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A unit vector per text."""

    async def rerank(self, query: str, notes: Sequence[str]) -> np.ndarray:
        """The log-probability that each note is relevant."""


def is_global(condition: str) -> bool:
    has_domain = any(words.search(condition) for words in TASK_TYPES.values())
    return bool(_UNIVERSAL.search(condition)) or (len(condition.split()) <= 2 and not has_domain)


def _bullets(notes: Sequence[str]) -> str:
    return "\n".join(f"- {note}" for note in notes)


class AllMemory(Memory):
    def __init__(self, settings: SessionsRun) -> None:
        super().__init__(settings)
        # (condition, action), oldest first, with repeats: from earlier sessions, and from this one.
        self._stored: list[tuple[str, str]] = []
        self._fresh: list[tuple[str, str]] = []
        self._read = 0

    def briefing(self, calls: Calls) -> str:
        self._fresh, self._read = [], 0
        self._briefed = self._standing_notes(calls)
        return calls.prompt("agent_notes", notes=_bullets(self._briefed)) if self._briefed else ""

    def _standing_notes(self, calls: Calls) -> list[str]:
        notes = list(dict.fromkeys(when_then(*card) for card in reversed(self._stored)))
        fitting = np.cumsum([len(note) + 3 for note in notes]) <= memory_budget(calls)
        return notes[: fitting.sum()][::-1]

    async def _extract(self, calls: Calls, transcript: Sequence[Message]) -> None:
        for message in transcript[self._read :]:
            if message["role"] == "user":
                found = await calls.fill(
                    "extractor", Extraction, calls.single("extract", message=message["content"])
                )
                self._fresh += [
                    (c.condition, c.action) for c in found.preferences if c.action.strip()
                ]
        self._read = len(transcript)

    async def _turn_notes(self, calls: Calls, query: str) -> list[str]:
        return [when_then(*card) for card in self._fresh]

    async def reminder(self, calls: Calls, transcript: Sequence[Message]) -> str:
        await self._extract(calls, transcript)
        chosen = await self._turn_notes(calls, transcript[-1]["content"])
        notes = [note for note in dict.fromkeys(chosen) if note not in self._briefed]
        return calls.prompt("reminder", notes=_bullets(notes)) if notes else ""

    async def reflect(self, calls: Calls, transcript: Sequence[Message]) -> Any:
        await self._extract(calls, transcript)
        return {"cards": self._fresh}

    def absorb(self, learnt: Any, transcript: Sequence[Message]) -> None:
        self._stored += [tuple(card) for card in learnt["cards"]] if learnt else []


class Rag(AllMemory):
    def __init__(self, settings: SessionsRun, retriever: Retriever) -> None:
        super().__init__(settings)
        assert settings.ranking
        self._retriever, self._ranking = retriever, settings.ranking

    def _global_notes(self, cards: Sequence[tuple[str, str]]) -> list[str]:
        """The most often stated; among equals, the newest."""
        counts = Counter(when_then(*card) for card in reversed(cards) if is_global(card[0]))
        return [note for note, _ in counts.most_common(self._ranking.global_notes)]

    def _standing_notes(self, calls: Calls) -> list[str]:
        return self._global_notes(self._stored)

    async def _choose(self, query: str, scores: np.ndarray, embeddings: np.ndarray) -> list[int]:
        return np.argsort(-scores, kind="stable")[: self._ranking.injected].tolist()

    async def _turn_notes(self, calls: Calls, query: str) -> list[str]:
        cards = [*self._stored, *self._fresh]
        notes = list(dict.fromkeys(when_then(*card) for card in cards if not is_global(card[0])))
        if not notes:
            return self._global_notes(cards)
        kinds = [kind for kind, words in TASK_TYPES.items() if words.search(query)]
        queries = [
            query,
            *(calls.prompt("task_query", task_type=kind, message=query) for kind in kinds[:1]),
        ]
        asked, embeddings = np.split(
            await self._retriever.embed([*queries, *notes]), [len(queries)]
        )
        nearest = np.argsort(-(embeddings @ asked.T).max(1), kind="stable")[
            : self._ranking.candidates
        ]
        notes, scores = [notes[index] for index in nearest], np.zeros(len(nearest))
        if len(notes) > self._ranking.injected:
            scores = await self._retriever.rerank(query, notes)
        chosen = await self._choose(query, scores, embeddings[nearest])
        return [*self._global_notes(cards), *(notes[index] for index in chosen)]


class RagVector(Rag):
    def __init__(self, settings: SessionsRun, retriever: Retriever, projection: Projection) -> None:
        super().__init__(settings, retriever)
        self._project = projection
        self._lasting: dict[str, Any] = {"long": [0.0] * self._ranking.dimensions, "baseline": 0.0}

    def briefing(self, calls: Calls) -> str:
        long = np.array(self._lasting["long"])
        self._vector = UserVector(long, np.zeros_like(long), self._lasting["baseline"])
        self._query: str | None = None
        self._forget_choice()
        return super().briefing(calls)

    def _forget_choice(self) -> None:
        self._choice: tuple[np.ndarray, np.ndarray, list[int]] = np.zeros(0), np.zeros(0), []
        self._closeness = 0.0

    async def _learn_from(self, message: str) -> None:
        if self._query is not None:
            before, after = await self._retriever.embed([self._query, message])
            value = reward(message, float(before @ after))
            self._vector.update(*self._choice, value, gate(value, self._closeness))
        self._query = message
        self._forget_choice()

    async def _choose(self, query: str, scores: np.ndarray, embeddings: np.ndarray) -> list[int]:
        items, ranking, vector = self._project(embeddings), self._ranking, self._vector
        scores = scores + items @ (
            ranking.long_weight * vector.long + ranking.short_weight * vector.short
        )
        chosen = await super()._choose(query, scores, embeddings)
        weights = np.exp(scores - scores.max())
        self._choice = items, weights / weights.sum(), chosen
        self._closeness = float(
            (embeddings[chosen] @ (await self._retriever.embed([query]))[0]).max()
        )
        return chosen

    async def _turn_notes(self, calls: Calls, query: str) -> list[str]:
        await self._learn_from(query)
        return await super()._turn_notes(calls, query)

    async def reflect(self, calls: Calls, transcript: Sequence[Message]) -> Any:
        if transcript[-1]["role"] == "user":
            await self._learn_from(transcript[-1]["content"])
        vector = {"long": self._vector.long.tolist(), "baseline": self._vector.baseline}
        return await super().reflect(calls, transcript) | {"vector": vector}

    def absorb(self, learnt: Any, transcript: Sequence[Message]) -> None:
        super().absorb(learnt, transcript)
        self._lasting = learnt["vector"] if learnt else self._lasting
