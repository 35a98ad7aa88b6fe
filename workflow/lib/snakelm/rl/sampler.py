"""Play episodes with the policy's current weights, through either engine."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

import torch

from snakelm.errors import SnakelmError
from snakelm.llm.embedded import EmbeddedEngine
from snakelm.llm.engine import Engine, until
from snakelm.llm.serving import Remote, Wanted, serve, serve_with_vllm
from snakelm.llm.vllm_server import memory_folder
from snakelm.rl.served_weights import ServedWeights
from snakelm.runtime.job import Job
from snakelm.train.policy import Policy

POLICY = "trained-policy"


class Sampler:
    """The first rank talks to the engines; every rank calls `play` and gets the same answer."""

    def __init__(
        self,
        job: Job,
        policy: Policy,
        context: int,
        helpers: Mapping[str, Wanted | Remote] | None = None,
    ) -> None:
        self._job, self._policy, self._context, self._helpers = job, policy, context, helpers or {}
        self._uses_vllm = job.spec["engine"] == "vllm"
        if policy.ranks.size > 1 and not self._uses_vllm and job.device == "cuda":
            raise SnakelmError("Training on several GPUs needs `engine: vllm`.")
        self._stop = job.stop
        self._engines: dict[str, Engine] = {}
        self._served: ServedWeights | None = None
        self._loaded_version: object = None
        self._runner = asyncio.Runner()
        self._resources = AsyncExitStack()
        # Of the latest `play`.
        self.seconds: dict[str, float] = {}

    def __enter__(self) -> Self:
        # The embedded engine reads the trainer's own weights, unless those are sharded.
        folder = None
        if (self._uses_vllm or self._policy.ranks.size > 1) and self._job.is_main:
            folder = self._resources.enter_context(memory_folder()) / POLICY
        self._folder: Path = self._policy.ranks.share(folder)
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._runner.run(self._resources.aclose())

    def _on_main(self, work: Callable[[], Awaitable[Any]]) -> Any:
        """Await `work` on the first rank. A failure is shared too, so that all stop together."""

        async def outcome() -> Any:
            try:
                return await work()
            except SnakelmError as error:
                return error

        ranks = self._policy.ranks
        ranks.wait()
        result = ranks.share(self._runner.run(outcome()) if self._job.is_main else None)
        if isinstance(result, SnakelmError):
            raise result
        return result

    async def _start_engines(self) -> None:
        job, enter = self._job, self._resources.enter_async_context
        self._engines |= await enter(serve(job, self._helpers, self._context, beside_trainer=True))
        if self._uses_vllm:
            wanted = {POLICY: Wanted(self._folder)}
            self._engines |= await enter(
                serve_with_vllm(job, wanted, self._context, beside_trainer=True, reloadable=True)
            )

    def _start(self) -> None:
        if self._uses_vllm:
            self._served = ServedWeights(self._policy, self._folder, self._ask_vllm)
            self._served.write_decoy()
        self._on_main(self._start_engines)
        if self._served:
            self._served.prove(self._job.execution.fast_paths)

    def _ask_vllm(self, request: Callable[[Any], Awaitable[Any]]) -> Any:
        return self._on_main(lambda: request(self._engines[POLICY]))

    def _take_weights(self, changed: bool) -> None:
        policy, context = self._policy, self._context
        if self._served:
            self._served.wake(changed)
        elif changed and policy.ranks.size == 1:
            self._engines[POLICY] = EmbeddedEngine(policy.current_lm(), policy.format, context)
        elif changed:
            policy.export(self._folder, untied=True)
            if self._job.is_main:
                self._engines[POLICY] = EmbeddedEngine.load(self._folder, context, self._job.device)

    def play[Result](
        self,
        work: Callable[[Mapping[str, Engine]], Awaitable[Result]],
        version: object,
        may_stop: bool = True,
    ) -> Result:
        """Run `work` on the engines. `version` must change whenever the weights have.

        A stop signal ends the work early if `may_stop`; say no when that would lose an update.
        """
        if self._loaded_version is None:
            self._start()
        started = time.perf_counter()
        torch.cuda.empty_cache()
        self._take_weights(changed=version != self._loaded_version)
        self._loaded_version = version
        playing = time.perf_counter()
        result = self._on_main(
            lambda: until(lambda: bool(self._stop) and may_stop, work(self._engines))
        )
        played = time.perf_counter() - playing
        if self._served:
            self._served.sleep()
        self.seconds = {
            "timing_s/gen": played,
            "timing_s/send_weights": time.perf_counter() - started - played,
        }
        return result
