"""A causal language model as the trainer sees it: packs in, scores of trained tokens out."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from snakelm.errors import SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.models import load_causal_lm, load_tokenizer, shares_prefixes
from snakelm.runtime import fast_paths
from snakelm.runtime.execution import Execution
from snakelm.runtime.files import atomic
from snakelm.train.adapters import adapters_off, add_adapters, merged_weights
from snakelm.train.any_model import layers_of, prepare_any_model, score_sequence
from snakelm.train.episodes import Episode
from snakelm.train.head import score_tokens
from snakelm.train.layers import WORKSPACE_BYTES, layers_to_recompute, prepare_layers, read_states
from snakelm.train.packing import Pack, pack_episodes
from snakelm.train.ranks import Ranks, whole
from snakelm.train.settings import Lora
from snakelm.train.working_copy import WorkingCopy

# vLLM gives these no head of their own.
ALWAYS_TIED = ("gemma", "gemma2", "cohere", "cohere2")
PACK_TOKENS = 8192
# A GPU with this much memory takes packs of twice the size.
LARGE_GPU_BYTES = 100e9
# A float32 weight, its gradient and AdamW's two moments, and a bfloat16 copy.
BYTES_PER_WEIGHT = 18
# Bounds on rounding in bfloat16, well under what a wrong mask or kernel gives.
SAME_LOGPROBS, SAME_GRADIENT = 0.1, 0.25


def _require_room(lm: nn.Module, ranks: Ranks) -> None:
    room, weights = ranks.gpu_bytes - WORKSPACE_BYTES, list(lm.parameters())
    needed = sum(w.numel() * BYTES_PER_WEIGHT if w.requires_grad else w.nbytes for w in weights)
    if needed > room * ranks.size:
        raise SnakelmError(
            f"Training {sum(map(Tensor.numel, weights)) / 1e9:.1f} billion weights takes at least "
            f"{-(-needed // room):.0f} GPUs of this size, and the job has "
            f"{ranks.size}. Raise the rule's `gpu` in the profile."
        )


class Policy(nn.Module):
    def __init__(
        self,
        folder: Path,
        ranks: Ranks,
        execution: Execution,
        frozen: bool = False,
        lora: Lora | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        on_gpu = ranks.device.type == "cuda"
        self.ranks = ranks
        self.format = ChatFormat(load_tokenizer(folder))
        # FSDP wants one precision in a layer, and adapters need float32.
        rounded = frozen or (lora and ranks.size == 1)
        self.lm = load_causal_lm(folder, ranks.compute_type if rounded else torch.float32)
        self.lm.requires_grad_(not frozen)
        if lora:
            add_adapters(self.lm, lora, seed, frozen="lm_head")
        self.train(not frozen)
        if on_gpu and not frozen:
            _require_room(self.lm, ranks)
        self.shares_prefixes = shares_prefixes(self.lm.config)
        usual = PACK_TOKENS * (2 if on_gpu and ranks.gpu_bytes > LARGE_GPU_BYTES else 1)
        self._pack_tokens = (execution.pack_tokens or usual) * self.shares_prefixes
        self._recompute = False if frozen else execution.recompute_activations
        # None until the first batch has shown whether compiled layers work here.
        may_compile = on_gpu and execution.fast_paths and self.shares_prefixes
        self._compiled: bool | None = None if may_compile else False
        ranks.place(self, layers_of(self.lm))
        self._copy = WorkingCopy(self.lm) if on_gpu and ranks.size == 1 and not frozen else None
        if self.shares_prefixes:
            prepare_layers(self._working.model)
        else:
            prepare_any_model(self._working, on_gpu if self._recompute is None else self._recompute)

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
        """Compare scores, and the gradient of the norms and biases or else of the adapters."""
        trained, seen = [weight for weight in self.parameters() if weight.requires_grad], []
        small = [weight for weight in trained if weight.ndim == 1] or trained
        for self._compiled in (False, True):
            logprobs, _ = self(pack)
            logprobs.mean().backward()
            seen.append((logprobs.detach(), torch.cat([whole(w.grad).flatten() for w in small])))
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
        gradients = 4 * sum(
            p.numel() for p in self.parameters() if p.requires_grad and p.grad is None
        )
        spare = torch.cuda.mem_get_info()[0] + cached - gradients / self.ranks.size
        return layers_to_recompute(self.lm.config, tokens, spare, compiled)

    def forward(self, pack: Pack, temperature: float = 1.0) -> tuple[Tensor, Tensor]:
        """Each trained token's log-probability, and the entropy of the choice."""
        # Passes without a gradient are few, and would need a compilation of their own.
        training, lm = torch.is_grad_enabled(), self._working
        if not self.shares_prefixes:
            return score_sequence(lm, pack, temperature)
        compiled = bool(self._compiled) and training
        recomputed = self._layers_to_recompute(len(pack.tokens), compiled) if training else 0
        hidden = read_states(lm.model, pack, compiled, recomputed)
        return score_tokens(hidden / temperature, lm.lm_head.weight, pack.sources, pack.targets)

    def without_adapters(self, pack: Pack, temperature: float) -> tuple[Tensor, Tensor]:
        with adapters_off(self._working):
            return self(pack, temperature)

    def _may_untie(self, wanted: bool) -> bool:
        return wanted and self.lm.config.model_type not in ALWAYS_TIED

    def whole_weights(self, untied: bool) -> Iterator[tuple[str, Tensor]]:
        """Each weight in the precision that samples from it. Every rank must go through these."""
        if self.ranks.size > 1:
            self.reshard()  # type: ignore[operator]
        for name, weight in merged_weights(self.current_lm(), self._may_untie(untied)):
            yield name, whole(weight.to(self.ranks.compute_type))

    def export(self, folder: Path, untied: bool = False, negated: bool = False) -> None:
        """Write an ordinary Hugging Face model. Every rank must call this.

        `untied` gives the output head a copy of its own, because vLLM's reload can leave a tied
        head at its old values and still report success.
        """
        untied = self._may_untie(untied)
        weights = {
            name: (-weight if negated else weight).to("cpu", copy=name == "lm_head.weight")
            for name, weight in self.whole_weights(untied)
            if self.ranks.rank == 0
        }
        if self.ranks.rank == 0:
            stored, buffers = self.lm.state_dict().keys(), self.lm.named_buffers()
            weights |= {name: buffer.cpu() for name, buffer in buffers if name in stored}
            # A checkpoint may name and split weights otherwise than the loaded model does.
            weights = revert_weight_conversion(self.lm, weights)
            config = copy.deepcopy(self.lm.config)
            config.dtype = self.ranks.compute_type
            if untied:
                config.tie_word_embeddings = False
            # One move, so that a folder of this name always has its weights.
            with atomic(folder) as scratch:
                config.save_pretrained(scratch)
                self.lm.generation_config.save_pretrained(scratch)
                self.format.tokenizer.save_pretrained(scratch)
                save_file(weights, scratch / "model.safetensors", {"format": "pt"})
        self.ranks.wait()
