"""How fast an update was, counting only the work that its result needs."""

import re
import time
from collections.abc import Sequence

import torch

from snakelm.train.episodes import Episode
from snakelm.train.packing import distinct_rows
from snakelm.train.policy import Policy

# Dense bfloat16 operations a second, from NVIDIA's data sheets. The first name that fits counts.
PEAK_FLOPS = {
    "H100 PCIe": 756e12,
    "H100 NVL": 835e12,
    "H200 NVL": 835e12,
    "H100": 989e12,
    "H200": 989e12,
    "A100": 312e12,
    "A40": 150e12,
}


def useful_flops(policy: Policy, rows: int, trained_tokens: int) -> int:
    """Attention, padding, recomputation and repeated prefixes do not count."""
    lm = policy.lm
    head, embedding = lm.get_output_embeddings().weight, lm.get_input_embeddings().weight
    # A frozen weight needs no gradient of its own, which is a third of the work.
    costs = {weight: weight.numel() * (4 + 2 * weight.requires_grad) for weight in lm.parameters()}
    body = sum(cost for own, cost in costs.items() if own is not head and own is not embedding)
    return body * rows + costs[head] * trained_tokens


def update_speed(
    policy: Policy, batches: Sequence[Sequence[Episode]], started: float
) -> dict[str, float]:
    """The metrics of updates on `batches` that began at `started`, by `time.perf_counter`."""
    rows, peak = sum(map(distinct_rows, batches)), None
    if policy.ranks.device.type == "cuda":
        torch.cuda.synchronize()
        product = torch.cuda.get_device_name()
        peak = next(
            (flops for name, flops in PEAK_FLOPS.items() if re.search(rf"\b{name}\b", product)),
            None,
        )
    seconds = time.perf_counter() - started
    metrics = {"timing_s/update_actor": seconds, "perf/tokens_per_second": rows / seconds}
    if peak:
        trained = sum(episode.trained_tokens for batch in batches for episode in batch)
        flops = useful_flops(policy, rows, trained)
        metrics["perf/share_of_peak"] = flops / seconds / (peak * policy.ranks.size)
    return metrics
