"""A causal language model as the trainer sees it: packs in, scores of trained tokens out."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from snakelm.errors import SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.models import load_causal_lm, load_tokenizer
from snakelm.runtime import fast_paths
from snakelm.runtime.execution import Execution
from snakelm.runtime.files import atomic
from snakelm.train.episodes import Episode
from snakelm.train.head import score_tokens
from snakelm.train.layers import WORKSPACE_BYTES, layers_to_recompute, prepare_layers, read_states
from snakelm.train.packing import Pack, pack_episodes
from snakelm.train.ranks import Ranks, whole
from snakelm.train.working_copy import WorkingCopy

PACK_TOKENS = 8192
# A GPU with this much memory takes packs of twice the size.
LARGE_GPU_BYTES = 100e9
# A float32 weight, its gradient and AdamW's two moments, and a bfloat16 copy.
BYTES_PER_WEIGHT = 18
# Bounds on rounding in bfloat16, well under what a wrong mask or kernel gives.
SAME_LOGPROBS, SAME_GRADIENT = 0.1, 0.25


def _require_room(weights: int, ranks: Ranks) -> None:
    room = ranks.gpu_bytes - WORKSPACE_BYTES
    if weights * BYTES_PER_WEIGHT > room * ranks.size:
        raise SnakelmError(
            f"Training {weights / 1e9:.1f} billion weights takes at least "
            f"{-(-weights * BYTES_PER_WEIGHT // room):.0f} GPUs of this size, and the job has "
            f"{ranks.size}. Raise the rule's `gpu` in the profile."
        )


class Policy(nn.Module):
    def __init__(
        self, folder: Path, ranks: Ranks, execution: Execution, frozen: bool = False
    ) -> None:
        super().__init__()
        on_gpu = ranks.device.type == "cuda"
        self.ranks = ranks
        self.format = ChatFormat(load_tokenizer(folder))
        self.lm = load_causal_lm(folder, ranks.compute_type if frozen else torch.float32)
        self.lm.requires_grad_(not frozen)
        self.train(not frozen)
        if on_gpu and not frozen:
            _require_room(self.lm.num_parameters(), ranks)
        usual = PACK_TOKENS * (2 if on_gpu and ranks.gpu_bytes > LARGE_GPU_BYTES else 1)
        self._pack_tokens = execution.pack_tokens or usual
        self._recompute = False if frozen else execution.recompute_activations
        # None until the first batch has shown whether compiled layers work here.
        self._compiled: bool | None = None if on_gpu and execution.fast_paths else False
        ranks.place(self, self.lm.model.layers)
        self._copy = WorkingCopy(self.lm) if on_gpu and ranks.size == 1 and not frozen else None
        prepare_layers(self._working.model)

    @property
    def _working(self) -> Any:
        return self._copy.model if self._copy else self.lm

    def current_lm(self) -> Any:
        """The model that computes, with the weights that the optimiser has now."""
        if self._copy:
            self._copy.refresh()
        return self._working

    def packs(self, episodes: Sequence[Episode]) -> list[tuple[Pack, bool]]:
        """This rank's packs. Scoring them uses the weights as they are at this call."""
        ranks = self.ranks
        self.current_lm()
        if self._compiled is None and torch.is_grad_enabled():
            pack, _ = pack_episodes(episodes[:2], self._pack_tokens, ranks.device)[0]
            self._compiled = fast_paths.holds("compiled_layers", lambda: self._check_compiled(pack))
            if not self._compiled and ranks.size > 1:
                self.reset_iter_state()  # type: ignore[operator]
            self.zero_grad()
        return pack_episodes(episodes, self._pack_tokens, ranks.device, ranks.rank, ranks.size)

    def _check_compiled(self, pack: Pack) -> None:
        """Compare scores, and the gradient of the norms and biases, which every path feeds."""
        vectors, seen = [weight for weight in self.parameters() if weight.ndim == 1], []
        for self._compiled in (False, True):
            logprobs, _ = self(pack)
            logprobs.mean().backward()
            seen.append((logprobs.detach(), torch.cat([whole(v.grad) for v in vectors])))
            self.zero_grad()
        (plain, plain_gradient), (fast, fast_gradient) = seen
        gap = float((fast - plain).abs().mean())
        error = float((fast_gradient - plain_gradient).norm() / plain_gradient.norm())
        if self.ranks.any(not (gap <= SAME_LOGPROBS and error <= SAME_GRADIENT)):
            raise fast_paths.Differs(f"log-probabilities by {gap:.3g}, the gradient by {error:.0%}")

    def _layers_to_recompute(self, tokens: int, compiled: bool) -> int:
        if self._recompute is not None or self.ranks.device.type == "cpu":
            return len(self.lm.model.layers) * bool(self._recompute)
        cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        gradients = 4 * sum(p.numel() for p in self.parameters() if p.grad is None)
        spare = torch.cuda.mem_get_info()[0] + cached - gradients / self.ranks.size
        return layers_to_recompute(self.lm.config, tokens, spare, compiled)

    def forward(self, pack: Pack, temperature: float = 1.0) -> tuple[Tensor, Tensor]:
        """Each trained token's log-probability, and the entropy of the choice."""
        # Passes without a gradient are few, and would need a compilation of their own.
        training, lm = torch.is_grad_enabled(), self._working
        compiled = bool(self._compiled) and training
        recomputed = self._layers_to_recompute(len(pack.tokens), compiled) if training else 0
        hidden = read_states(lm.model, pack, compiled, recomputed)
        return score_tokens(hidden / temperature, lm.lm_head.weight, pack.sources, pack.targets)

    def whole_weights(self, untied: bool) -> Iterator[tuple[str, Tensor]]:
        """Each weight in the precision that samples from it. Every rank must go through these."""
        if self.ranks.size > 1:
            self.reshard()  # type: ignore[operator]
        for name, weight in self.current_lm().named_parameters(remove_duplicate=not untied):
            yield name, whole(weight.detach().to(self.ranks.compute_type))

    def export(self, folder: Path, untied: bool = False, negated: bool = False) -> None:
        """Write an ordinary Hugging Face model. Every rank must call this.

        `untied` gives the output head a copy of its own, because vLLM's reload can leave a tied
        head at its old values and still report success.
        """
        weights = {
            name: (-weight if negated else weight).to("cpu", copy=name == "lm_head.weight")
            for name, weight in self.whole_weights(untied)
            if self.ranks.rank == 0
        }
        if self.ranks.rank == 0:
            config = copy.deepcopy(self.lm.config)
            config.dtype = self.ranks.compute_type
            config.tie_word_embeddings = config.tie_word_embeddings and not untied
            # One move, so that a folder of this name always has its weights.
            with atomic(folder) as scratch:
                config.save_pretrained(scratch)
                self.lm.generation_config.save_pretrained(scratch)
                self.format.tokenizer.save_pretrained(scratch)
                save_file(weights, scratch / "model.safetensors", {"format": "pt"})
        self.ranks.wait()
