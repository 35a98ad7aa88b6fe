"""Keep vLLM's weights equal to the trainer's. Every rank makes every call.

On a GPU, vLLM copies them out of the trainer's memory, and forgets them when it sleeps. The plain
way, and the only one on a CPU, is a file in host memory.
"""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_tensor

from snakelm.errors import SnakelmError
from snakelm.llm.vllm_engine import SharedTensor, VllmEngine
from snakelm.runtime import fast_paths
from snakelm.runtime.files import remove
from snakelm.train.policy import Policy

# Makes a request of the engine on the first rank, and gives every rank the answer.
Ask = Callable[[Callable[[VllmEngine], Awaitable[Any]]], Any]


class ServedWeights:
    def __init__(self, policy: Policy, folder: Path, ask: Ask) -> None:
        self._policy, self._folder, self._ask = policy, folder, ask
        self._on_gpu = policy.ranks.device.type == "cuda"
        self._send = self._send_by_file
        self._asleep = False

    def write_decoy(self) -> None:
        """What vLLM starts on, so that a weight which never arrives cannot pass for a fresh one.

        One update moves log-probabilities far less than rounding does; a wrong sign does not.
        """
        self._policy.export(self._folder, untied=True, negated=True)
        torch.cuda.empty_cache()

    def _send_by_file(self) -> None:
        self._policy.export(self._folder, untied=True)
        self._ask(lambda engine: engine.load_weights(self._folder))

    def _send_through_gpu(self) -> None:
        ranks = self._policy.ranks
        # They must outlive the request: a handle does not hold its memory.
        weights = dict(self._policy.whole_weights(untied=True))
        torch.cuda.synchronize()
        gpu = str(torch.cuda.get_device_properties(ranks.device).uuid)
        handles = {name: reduce_tensor(weight)[1] for name, weight in weights.items()}
        by_gpu = dict(ranks.collect((gpu, handles)))
        shared = [
            SharedTensor(
                name,
                str(weight.dtype).removeprefix("torch."),
                list(weight.shape),
                {gpu: own[name] for gpu, own in by_gpu.items()},
            )
            for name, weight in weights.items()
        ]
        self._ask(lambda engine: engine.copy_weights(shared))

    def _require_restored_by(self, send: Callable[[], None], expected: dict[str, str]) -> None:
        self._ask(VllmEngine.zero_weights)
        send()
        found = self._ask(VllmEngine.checksums)
        if wrong := [name for name in expected | found if found.get(name) != expected.get(name)]:
            raise SnakelmError(
                f"vLLM does not serve the trained weights: after they were sent, {len(wrong)} of "
                f"its {len(expected)} tensors differ, such as {wrong[0]}."
            )

    def prove(self, fast: bool) -> None:
        """Choose the way to send, and show that it rebuilds every served tensor, bit for bit."""
        self._send_by_file()
        expected = self._ask(VllmEngine.checksums)

        def check_transfer() -> None:
            self._ask(VllmEngine.prepare_to_copy_weights)
            self._require_restored_by(self._send_through_gpu, expected)

        if self._on_gpu and fast and fast_paths.holds("weights_through_gpu", check_transfer):
            self._send = self._send_through_gpu
            if self._policy.ranks.rank == 0:
                remove(self._folder / "model.safetensors")
        else:
            self._require_restored_by(self._send_by_file, expected)

    def wake(self, changed: bool) -> None:
        if self._asleep:
            self._ask(lambda engine: engine.wake("weights"))
        if changed or self._asleep:
            self._send()
        if self._asleep:
            # Sharded ranks gathered whole weights, in memory that vLLM's cache now needs.
            torch.cuda.ipc_collect()
            torch.cuda.empty_cache()
            self._ask(lambda engine: engine.wake("kv_cache"))
        self._asleep = False

    def sleep(self) -> None:
        """Leave the GPU to the trainer."""
        if self._on_gpu:
            self._ask(VllmEngine.sleep)
            self._asleep = True
