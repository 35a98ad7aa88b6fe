"""One `vllm serve` process, on the job's own devices and a socket that only the job can reach."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from snakelm.errors import EngineDown
from snakelm.llm import guard
from snakelm.llm.endpoint import Endpoint
from snakelm.llm.vllm_command import vllm_command
from snakelm.runtime.execution import Execution
from snakelm.runtime.paths import searching_first

LOG_TAIL_LINES = 25
_EXCEPTION = re.compile(r"(?:^|[\])] )[\w.]+Error: ")
# vLLM would take torchrun's variables for its own process group.
TORCHRUN_VARIABLES = ("RANK", "LOCAL_", "WORLD_SIZE", "GROUP_", "ROLE_", "MASTER_", "TORCHELASTIC_")
# Without the whitespace ban a model can loop on blanks until it runs out of tokens.
STRUCTURED_OUTPUTS = '{"backend":"xgrammar","disable_any_whitespace":true}'


@dataclass(frozen=True)
class Placement:
    """What one replica serves, and where. No GPUs means the CPU."""

    name: str
    model: Path
    context: int
    gpus: tuple[str, ...]
    gpu_memory: float
    reloadable: bool = False
    reasoning_parser: str | None = None


def _guarded(scratch: Path, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    arguments = [sys.executable, "-I", guard.__file__, str(scratch), *command]
    return subprocess.Popen(arguments, stdin=subprocess.PIPE, start_new_session=True, **options)


@contextmanager
def memory_folder() -> Iterator[Path]:
    """A private folder in memory, which is removed even if this process is killed."""
    folder = Path(tempfile.mkdtemp(prefix="snakelm-", dir="/dev/shm"))
    with _guarded(folder, ["sleep", "infinity"]):
        yield folder


class VllmServer(Endpoint):
    def __init__(self, placement: Placement, execution: Execution, log_file: Path) -> None:
        super().__init__(placement.name, execution)
        self.placement = placement
        # It also holds the servers of earlier attempts.
        self.log_file, self._log_start = log_file, 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def _shares_memory(self) -> bool:
        return bool(
            self.placement.reloadable and self.placement.gpus and self._execution.fast_paths
        )

    def _command(self, socket: Path) -> list[str]:
        place = self.placement
        # The path is in the key of vLLM's compile cache, and a policy's folder is new each time.
        model = place.model.name if place.reloadable else str(place.model.resolve())
        command = [
            *(vllm_command(self._execution.vllm), "serve", model),
            *("--uds", str(socket), "--served-model-name", place.name),
            *("--max-model-len", str(place.context)),
            # Otherwise the model's own top-k and penalties apply, and samples are off-policy.
            *("--generation-config", "vllm", "--logprobs-mode", "processed_logprobs"),
            *("--structured-outputs-config", STRUCTURED_OUTPUTS),
            *("--enable-prefix-caching", "--disable-uvicorn-access-log"),
        ]
        command += ["--reasoning-parser", place.reasoning_parser] if place.reasoning_parser else []
        if place.gpus:
            command += ["--dtype", "bfloat16", "--tensor-parallel-size", str(len(place.gpus))]
            command += ["--gpu-memory-utilization", str(place.gpu_memory)]
            command += ["--enable-sleep-mode"] if place.reloadable else []
            command += ["--weight-transfer-config", '{"backend":"ipc"}'] * self._shares_memory
        else:
            command += ["--dtype", "float32", "--enforce-eager"]
            # On the CPU, a seeded request whose prompt is read in parts kills the server.
            batch = str(max(place.context, 4096))
            command += ["--no-enable-chunked-prefill", "--max-num-batched-tokens", batch]
            # Only whole blocks come from the prefix cache, and the CPU's default is 128 tokens.
            command += ["--block-size", "32"]
        return command + self._execution.vllm.arguments

    def _environment(self, scratch: Path) -> dict[str, str]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(TORCHRUN_VARIABLES)}
        # The socket is private already, and a key that we do not send would lock us out.
        inherited.pop("VLLM_API_KEY", None)
        # vLLM compiles kernels with tools from its own environment.
        program_folder = Path(vllm_command(self._execution.vllm)).parent
        return searching_first(program_folder, "PATH", {"PATH": os.defpath} | inherited) | {
            "CUDA_VISIBLE_DEVICES": ",".join(self.placement.gpus),
            "VLLM_SERVER_DEV_MODE": str(int(self.placement.reloadable)),
            # Handles to GPU memory are pickled, so whoever reaches a socket could run code.
            "VLLM_ALLOW_INSECURE_SERIALIZATION": str(int(self._shares_memory)),
            "VLLM_RPC_BASE_PATH": str(scratch),
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_HOST_IP": "127.0.0.1",
            "GLOO_SOCKET_IFNAME": "lo",
        }

    async def start(self) -> None:
        self._spawn()
        try:
            await self._wait_until_healthy()
        except EngineDown:
            await self.stop()
            raise

    def _spawn(self) -> None:
        # Mode 0700. A socket's path is limited to about 100 bytes, so TMPDIR will not do.
        scratch = Path(tempfile.mkdtemp(prefix="snakelm-", dir="/tmp"))
        socket = scratch / "vllm.sock"
        with self.log_file.open("ab") as output:
            self._log_start = output.tell()
            self._process = _guarded(
                scratch,
                self._command(socket),
                stdout=output,
                stderr=output,
                env=self._environment(scratch),
                cwd=self.placement.model.parent if self.placement.reloadable else None,
            )
        self._connect("http://vllm", aiohttp.UnixConnector, path=str(socket))

    async def _wait_until_healthy(self) -> None:
        minutes = self._execution.vllm.startup_minutes
        deadline = time.monotonic() + minutes * 60
        while time.monotonic() < deadline:
            self.check_alive()
            with suppress(aiohttp.ClientError, TimeoutError):
                async with asyncio.timeout(10):
                    status, body = await self.request("GET", "/v1/models")
                if status == 200:
                    self._require_model(orjson.loads(body))
                    return
            await asyncio.sleep(0.25)
        raise self.failure(f"was not ready after vllm.startup_minutes = {minutes:g}")

    def check_alive(self) -> None:
        if self._process is None or self._process.poll() is not None:
            raise self.failure("has exited")

    def failure(self, what: str) -> EngineDown:
        tail: deque[str] = deque(maxlen=LOG_TAIL_LINES)
        cause = ""
        with self.log_file.open(errors="replace") as stream:
            stream.seek(self._log_start)
            for line in stream:
                tail.append(line[:300].rstrip())
                # Shutting down can print more than a tail's worth after the cause.
                cause = cause or (tail[-1] if _EXCEPTION.search(line) else "")
        lines = [f"vLLM for {self.name} {what}. End of {self.log_file}:", *tail]
        return EngineDown("\n".join([*lines, f"Its first error: {cause}"] if cause else lines))

    async def stop(self) -> None:
        await super().stop()
        if self._process:
            await asyncio.to_thread(self._process.communicate)
        self._process = None
