"""Start the engines that a job needs, and stop them however it ends."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.llm.endpoint import RemoteServer
from snakelm.llm.engine import Engine, gather, until
from snakelm.llm.vllm_engine import VllmEngine
from snakelm.llm.vllm_server import Placement, VllmServer
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.job import Job


@dataclass(frozen=True)
class Wanted:
    """A model to serve. Spare GPUs are shared out in proportion to `demand`."""

    model: Path
    tensor_parallel: int = 1
    demand: float = 1.0
    reasoning_parser: str | None = None


@dataclass(frozen=True)
class Remote:
    """A model that somebody else serves."""

    model: str
    url: str
    key_variable: str | None = None


def divide_gpus(wanted: Mapping[str, Wanted], gpus: list[str]) -> dict[str, list[tuple[str, ...]]]:
    """Each model's replicas, as the GPUs of each."""
    spare = len(gpus) - sum(model.tensor_parallel for model in wanted.values())
    if spare < 0:
        raise SnakelmError(f"{', '.join(wanted)} need {len(gpus) - spare} GPUs, not {len(gpus)}.")
    replicas = Counter(list(wanted))
    while fitting := [name for name in wanted if wanted[name].tensor_parallel <= spare]:
        busiest = max(fitting, key=lambda name: wanted[name].demand / replicas[name])
        replicas[busiest] += 1
        spare -= wanted[busiest].tensor_parallel
    unused = iter(gpus)
    return {
        name: [
            tuple(next(unused) for _ in range(model.tensor_parallel)) for _ in range(replicas[name])
        ]
        for name, model in wanted.items()
    }


def _placements(
    job: Job,
    wanted: Mapping[str, Wanted],
    context: int,
    beside_trainer: bool,
    reloadable: bool,
    spare_gpus: int,
) -> list[Placement]:
    vllm = job.execution.vllm
    memory = vllm.gpu_memory_beside_trainer if beside_trainer else vllm.gpu_memory
    gpus = visible_gpus() if job.device == "cuda" else []
    gpus = gpus[: len(gpus) - spare_gpus]
    if not gpus:
        layout: dict[str, list[tuple[str, ...]]] = {name: [()] for name in wanted}
    elif len(gpus) < len(wanted) and all(m.tensor_parallel == 1 for m in wanted.values()):
        # A workstation with fewer GPUs than models: they share, each with less memory.
        layout = {name: [(gpu,)] for name, gpu in zip(wanted, cycle(gpus), strict=False)}
        memory /= -(-len(wanted) // len(gpus))
    else:
        layout = divide_gpus(wanted, gpus)
    return [
        Placement(
            name,
            wanted[name].model,
            context,
            devices,
            memory,
            reloadable,
            wanted[name].reasoning_parser,
        )
        for name, replicas in layout.items()
        for devices in replicas
    ]


@contextmanager
def _starting(job: Job) -> Iterator[None]:
    began = time.monotonic()
    yield
    job.engine_start_seconds += time.monotonic() - began


async def _start(servers: list[VllmServer]) -> None:
    # vLLM sizes its cache from a GPU's free memory, so those on one GPU start in turn.
    by_gpus: dict[object, list[VllmServer]] = {}
    for server in servers:
        by_gpus.setdefault(server.placement.gpus or server, []).append(server)

    async def in_turn(queue: list[VllmServer]) -> None:
        for server in queue:
            await server.start()

    await gather(map(in_turn, by_gpus.values()))


@asynccontextmanager
async def serve_with_vllm(
    job: Job,
    wanted: Mapping[str, Wanted],
    context: int,
    *,
    beside_trainer: bool = False,
    reloadable: bool = False,
    spare_gpus: int = 0,
) -> AsyncIterator[dict[str, VllmEngine]]:
    servers = [
        VllmServer(placement, job.execution, job.folder / f"vllm-{placement.name}-{number}.log")
        for number, placement in enumerate(
            _placements(job, wanted, context, beside_trainer, reloadable, spare_gpus)
        )
    ]
    job.say(f"starting vLLM: {', '.join(server.placement.name for server in servers)}")
    try:
        with _starting(job):
            await until(lambda: bool(job.stop), _start(servers))
        yield {
            name: VllmEngine([server for server in servers if server.name == name], context)
            for name in wanted
        }
    finally:
        await gather(server.stop() for server in servers)


@asynccontextmanager
async def serve(
    job: Job,
    wanted: Mapping[str, Wanted | Remote],
    context: int,
    *,
    beside_trainer: bool = False,
    spare_gpus: int = 0,
) -> AsyncIterator[Mapping[str, Engine]]:
    """An engine for each wanted model. The last `spare_gpus` are left to the caller."""
    engines: dict[str, Engine] = {}
    own = {name: model for name, model in wanted.items() if isinstance(model, Wanted)}
    async with AsyncExitStack() as resources:
        for name, remote in wanted.items():
            if isinstance(remote, Remote):
                server = RemoteServer(remote.model, remote.url, remote.key_variable, job.execution)
                resources.push_async_callback(server.stop)
                await until(lambda: bool(job.stop), server.start())
                engines[name] = VllmEngine([server], context)
        if own and job.spec["engine"] == "vllm":
            engines |= await resources.enter_async_context(
                serve_with_vllm(
                    job, own, context, beside_trainer=beside_trainer, spare_gpus=spare_gpus
                )
            )
        elif own:
            with _starting(job):
                # Imported here so that a job served by vLLM does not wait for torch to load.
                from snakelm.llm.embedded import EmbeddedEngine

                for name, model in own.items():
                    engines[name] = EmbeddedEngine.load(model.model, context, job.device)
        yield engines
