"""A user's environment class, held to Gymnasium's convention and to a time limit.

Plain methods run in the main thread, one at a time, so they need not be safe for threads.
"""

import asyncio
import importlib.util
import inspect
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

import orjson
from pydantic import BaseModel, FiniteFloat, StrictStr, ValidationError, field_validator

from snakelm.errors import InputError
from snakelm.llm.chat_format import ChatFormat
from snakelm.rl.environment import EpisodeFailed, Info, Player, Speaker
from snakelm.rl.settings import FIRST_SEEDS, OwnEnvironment
from snakelm.rl.task import Task
from snakelm.runtime.job import Job
from snakelm.runtime.settings import explain
from snakelm.train.episodes import Episode

RATES = ("success", "episodic_return", "failed")
MODULE = "snakelm_environment"
STATE_AS_JSON = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class _Overdue(BaseException):
    """Not an Exception, which the environment's own code might catch."""


def _in_order(value: Any) -> list[Any]:
    if not isinstance(value, set | frozenset):
        raise TypeError
    return sorted(value)


class _Info(BaseModel):
    system: StrictStr | None = None
    history: list[dict[Literal["role", "content"], StrictStr]] | None = None
    reply_start: StrictStr | None = None
    success: bool | None = None
    state: Any = None

    @field_validator("state")
    @classmethod
    def _snapshot(cls, state: Any) -> str | None:
        try:
            return None if state is None else orjson.dumps(state, _in_order, STATE_AS_JSON).decode()
        except TypeError:
            raise ValueError("must be made of text, numbers, lists, sets and dicts") from None


class _Reset(BaseModel):
    observation: StrictStr
    info: _Info


class _Step(BaseModel):
    observation: StrictStr
    reward: FiniteFloat
    terminated: bool
    truncated: bool
    info: _Info


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> NoReturn:
        raise _Overdue

    earlier = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def _blame(file: Path, error: BaseException, when: str, seconds: float) -> InputError:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename) == file.absolute()]
    cause = f"raised {traceback.format_exception_only(error)[-1].strip()}"
    if isinstance(error, _Overdue):
        cause = f"took longer than call_seconds = {seconds:g}"
    return InputError(file, f"{when} {cause}", lines[-1] if lines else None)


def load_class(file: Path, settings: OwnEnvironment) -> Callable[[], Any]:
    """What makes one instance. The modules beside `file` can be imported, as beside a script."""
    sys.path.insert(0, str(file.absolute().parent))
    spec = importlib.util.spec_from_file_location(MODULE, file.absolute())
    assert spec and spec.loader
    module = sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    try:
        with _alarm(settings.call_seconds):
            spec.loader.exec_module(module)
    except (Exception, SystemExit, _Overdue) as error:
        raise _blame(file, error, "importing it", settings.call_seconds) from None
    if not callable(made := getattr(module, settings.class_name, None)):
        own = [n for n, v in vars(module).items() if inspect.isclass(v) and v.__module__ == MODULE]
        raise InputError(file, f"has no class {settings.class_name}; it has: {', '.join(own)}")
    return lambda: made(**deepcopy(settings.environment_options))


class UserEnvironment:
    def __init__(self, file: Path, make: Callable[[], Any], seconds: float) -> None:
        self._file, self._make, self._seconds = file, make, seconds
        self._own: Any = None
        self._seed = 0

    async def _call(self, name: str, method: Callable[[], Any]) -> Any:
        limit, outcome = asyncio.timeout(self._seconds), None
        try:
            with _alarm(self._seconds):
                outcome = method()
            if inspect.isawaitable(outcome):
                async with limit:
                    outcome = await outcome
        except (Exception, SystemExit, _Overdue) as error:
            cause = _Overdue() if limit.expired() else error
            when = f"with seed {self._seed}, {name}"
            raise EpisodeFailed(str(_blame(self._file, cause, when, self._seconds))) from None
        return outcome

    async def _checked(self, name: str, form: type[BaseModel], method: Callable[[], Any]) -> Any:
        given, fields = await self._call(name, method), list(form.model_fields)
        cause = f"must return ({', '.join(fields)}), not {given!r:.80}"
        if isinstance(given, tuple | list) and len(given) == len(fields):
            try:
                read = form(**dict(zip(fields, given, strict=True)))
                return tuple(read.model_dump(exclude_none=True).values())
            except ValidationError as error:
                cause = f"returned a bad {explain(error.errors()[0]):.200}"
        raise EpisodeFailed(str(InputError(self._file, f"with seed {self._seed}, {name} {cause}")))

    async def reset(self, *, seed: int, options: Info) -> tuple[str, Info]:
        self._seed = seed
        self._own = await self._call("making an instance", self._make)
        return await self._checked(
            "reset", _Reset, lambda: self._own.reset(seed=seed, options=options)
        )

    async def step(self, action: str) -> tuple[str, float, bool, bool, Info]:
        return await self._checked("step", _Step, lambda: self._own.step(action))

    async def close(self) -> None:
        if hasattr(self._own, "close"):
            await self._call("close", self._own.close)


def user_task(job: Job, settings: OwnEnvironment, chat: ChatFormat) -> Task:
    file, player = job.inputs["environment"], Player(chat, settings)
    fresh = partial(UserEnvironment, file, load_class(file, settings), settings.call_seconds)

    async def episode(split: str, seed: int, speak: Speaker) -> Episode:
        environment = fresh()
        try:
            return await player.play(environment, split, seed, speak)
        finally:
            await environment.close()

    return Task(settings.class_name, RATES, FIRST_SEEDS, episode, job.execution.max_failure_rate)
