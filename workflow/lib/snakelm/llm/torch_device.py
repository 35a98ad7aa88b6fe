"""The device that this process computes on. Apart from `devices`, because it loads torch."""

import os

import torch

from snakelm.errors import SnakelmError


def torch_device(kind: str) -> torch.device:
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise SnakelmError(f"This job asked for a GPU, and torch {torch.__version__} sees none.")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    # On Hopper it is chosen first, and builds a plan for each new length.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return device
