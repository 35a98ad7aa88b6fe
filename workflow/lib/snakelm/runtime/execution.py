"""Settings that say how runs are carried out. Only `vllm.arguments` can make one stale."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from snakelm.runtime.settings import Section, Share


class Wandb(Section):
    mode: Literal["offline", "online", "disabled"] = "offline"
    """Offline runs are kept in each run folder, for `wandb sync`."""
    entity: str | None = None
    """The W&B team or user."""
    project: str | None = None
    """Replaces each study's own project name."""


class Vllm(Section):
    command: str | None = None
    """The `vllm` program. Unset: this environment's, else the one on PATH."""
    arguments: list[str] = []
    """Added to every `vllm serve`. All but a few that only set its speed are in a run's recipe."""
    startup_minutes: PositiveFloat = 20
    """How long a server may take to come up."""
    gpu_memory: float = Field(default=0.9, gt=0, le=1)
    """Share of a GPU's memory for a server that has it to itself."""
    gpu_memory_beside_trainer: float = Field(default=0.3, gt=0, le=1)
    """Share of a GPU's memory for each server that runs beside a trainer."""


class Execution(Section):
    wandb: Wandb = Wandb()
    vllm: Vllm = Vllm()
    max_requests: PositiveInt = 256
    """Requests in flight to one server."""
    request_minutes: PositiveFloat = 20
    """How long one request may take."""
    server_wait_minutes: NonNegativeFloat = 10
    """How long a server that is named by its URL may be unreachable, as in a restart."""
    max_failure_rate: Share = 0.05
    """Share of sessions or of grades that may fail before the run stops."""
    max_ungradable: Share = 0.2
    """Share of the drawn code tasks whose own solution may fail before the study stops."""
    max_logprob_gap: PositiveFloat | None = None
    """Largest mean gap between the sampler's and the trainer's log-probabilities.
    Unset: 0.001 on the CPU (float32), 0.1 on a GPU (bfloat16)."""
    checkpoint_minutes: NonNegativeFloat = 30
    """Time between periodic checkpoints."""
    pack_tokens: PositiveInt | None = None
    """Tokens per forward pass in training; a longer episode goes alone.
    Unset: 8192, or 16,384 on a GPU with over 100 GB; in DNA pre-training, 24,576.
    There it decides the dropout masks, and so is in the recipe."""
    recompute_activations: bool | None = None
    """Gradient checkpointing in SFT and GRPO. Unset: only in as many layers as a pass needs
    to fit the GPU."""
    fast_paths: bool = True
    """On a GPU: compile layers, replay fine-tuning as CUDA graphs, and send weights to vLLM
    through GPU memory. Each is first checked against the plain way, which `false` always takes."""
