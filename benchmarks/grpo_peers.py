"""One GRPO update by RAGEN's procedure, and by TRL's GRPOTrainer at its fastest."""

import gc
import importlib.util
from time import perf_counter

import torch

from grpo_workload import SETTINGS
from naive_grpo import padded, plain_model, scored


def timed(work):
    """`work` returns its gradient's norm, which shows that all sides did the same."""
    gc.collect()
    if on_gpu := torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        torch.cuda.synchronize()
    started, figures = perf_counter(), {"grad_norm": work()}
    if on_gpu:
        torch.cuda.synchronize()
        figures["peak_gb"] = torch.cuda.max_memory_allocated() / 1e9
    return figures | {"seconds": perf_counter() - started}


def finish(model, optimiser):
    norm = float(torch.nn.utils.clip_grad_norm_(model.parameters(), SETTINGS.max_grad_norm))
    optimiser.step()
    optimiser.zero_grad()
    return norm


def time_ragen(folder, ranks, episodes, advantages):
    model = plain_model(folder).to(ranks.device).train()
    reference = plain_model(folder).to(
        ranks.device, torch.bfloat16 if ranks.device.type == "cuda" else None
    )
    model.activation_checkpointing_enable()
    optimiser = torch.optim.AdamW(model.parameters(), SETTINGS.learning_rate)
    ids, real, trained, _ = (
        part.to(ranks.device) for part in padded([e.segments[0] for e in episodes])
    )

    def score(which, row):
        with ranks.autocast():
            return scored(which, ids[row : row + 1], real[row : row + 1])

    def update():
        rows = range(len(episodes))
        with torch.no_grad():
            old = [score(model, row)[0] for row in rows]
            for row in rows:
                score(reference, row)
        for row, advantage in zip(rows, advantages, strict=True):
            new, entropy = score(model, row)
            ratio = (new - old[row]).exp()
            loss = (
                torch.max(-advantage * ratio, -advantage * ratio.clamp(0.8, 1.28))
                - SETTINGS.entropy_bonus * entropy
            )
            ((loss * trained[row]).sum() / trained[row].sum() / len(episodes)).backward()
        return finish(model, optimiser)

    return timed(update) | {"computed_tokens": ids.numel()}


class Trl:
    def __init__(self, folder, device, dtype, checkpointing):
        from trl_peer import trl_trainer

        self.model = plain_model(folder, dtype).to(device)
        if device.type == "cuda" and importlib.util.find_spec("liger_kernel"):
            from liger_kernel.transformers import apply_liger_kernel_to_qwen2

            apply_liger_kernel_to_qwen2(model=self.model, fused_linear_cross_entropy=False)
        if checkpointing:
            self.model.activation_checkpointing_enable()
        self.trainer = trl_trainer(self.model, folder, SETTINGS)
        assert self.model.is_gradient_checkpointing == checkpointing
        self.optimiser = torch.optim.AdamW(
            self.model.parameters(), SETTINGS.learning_rate, fused=True
        )

    def time(self, episodes, advantages, size, cudnn):
        from trl_peer import trl_batch

        torch.backends.cuda.enable_cudnn_sdp(cudnn)
        # Sorted by length and padded per micro-batch, which is the kindest layout.
        order = sorted(
            zip(episodes, advantages, strict=True), key=lambda pair: len(pair[0].segments[0].tokens)
        )
        batches = [
            trl_batch(*zip(*order[at : at + size], strict=True), self.model.device)
            for at in range(0, len(order), size)
        ]
        self.trainer.current_gradient_accumulation_steps = len(batches)

        def update():
            for batch in batches:
                self.trainer.compute_loss(self.trainer.model, batch).backward()
            return finish(self.model, self.optimiser)

        return timed(update) | {"micro_batch": size, "cudnn_attention": cudnn}


def time_trl(folder, device, dtype, checkpointing, warm_up, batch):
    """At the settings that are fastest on a part of the `warm_up` batch."""
    peer = Trl(folder, device, dtype, checkpointing)
    peer.time(*(part[:4] for part in warm_up), 1, False)
    choices = [(1, False), (2, False), (1, True) if device.type == "cuda" else (4, False)]

    def trial(choice):
        try:
            return peer.time(*(part[4:8] for part in warm_up), *choice)["seconds"]
        except torch.OutOfMemoryError:
            peer.optimiser.zero_grad()
            return float("inf")

    trials = {choice: trial(choice) for choice in choices}
    return peer.time(*batch, *min(trials, key=trials.get)) | {"trials": str(trials)}
