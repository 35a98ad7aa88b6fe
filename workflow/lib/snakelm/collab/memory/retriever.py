"""The embedding and reranking models, run in this process beside the conversations."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snakelm.errors import InputError
from snakelm.llm.hf import transformers
from snakelm.runtime.files import read_json

MAX_TOKENS = 512
BATCH_TEXTS = 64
CACHE_BYTES = 1 << 30
POOLINGS = ("mean_tokens", "cls_token", "lasttoken")


def _pooling(folder: Path) -> str:
    config = read_json(folder / "1_Pooling" / "config.json")
    used = [name for name in POOLINGS if config.get(f"pooling_mode_{name}")]
    if len(used) != 1:
        raise InputError(folder, f"must pool by one of {', '.join(POOLINGS)}")
    return used[0]


class LocalRetriever:
    """Each call is a batch of its own, so that its result does not depend on other sessions."""

    def __init__(
        self, embedder: Path, reranker: Path, rerank_prompt: str, device: torch.device
    ) -> None:
        self._device = device
        self._pooling = _pooling(embedder)
        self._prompt = Template(rerank_prompt)
        self._answers_in_words = "CausalLM" in str(
            read_json(reranker / "config.json").get("architectures")
        )
        self._embedder = self._load(embedder, transformers.AutoModel, "right")
        self._reranker = (
            self._load(reranker, transformers.AutoModelForCausalLM, "left")
            if self._answers_in_words
            else self._load(reranker, transformers.AutoModelForSequenceClassification, "right")
        )
        self._known: OrderedDict[str, np.ndarray] = OrderedDict()
        self._thread = ThreadPoolExecutor(1)

    def _load(self, folder: Path, loader: Any, padding: str) -> tuple[Any, Any]:
        dtype = torch.bfloat16 if self._device.type == "cuda" else torch.float32
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side=padding)
        return tokenizer, loader.from_pretrained(folder, dtype=dtype).to(self._device).eval()

    def _tokens(self, tokenizer: Any, *texts: Sequence[str], **options: Any) -> Any:
        options = {"truncation": True, "max_length": MAX_TOKENS} | options
        return tokenizer(*map(list, texts), padding=True, return_tensors="pt", **options).to(
            self._device
        )

    @torch.no_grad()
    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        tokenizer, model = self._embedder
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        for at in range(0, len(new), BATCH_TEXTS):
            tokens = self._tokens(tokenizer, new[at : at + BATCH_TEXTS])
            states, real = model(**tokens).last_hidden_state.float(), tokens["attention_mask"]
            if self._pooling == "mean_tokens":
                pooled = (states * real[..., None]).sum(1)
            else:
                pooled = states[
                    torch.arange(len(states)),
                    real.sum(1) - 1 if self._pooling == "lasttoken" else 0,
                ]
            self._known.update(
                zip(new[at:], torch.nn.functional.normalize(pooled).cpu().numpy(), strict=False)
            )
        found = np.stack([self._known[text] for text in texts])
        for text in texts:
            self._known.move_to_end(text)
        while len(self._known) * found[0].nbytes > CACHE_BYTES:
            self._known.popitem(last=False)
        return found

    def _relevance(self, query: str, notes: Sequence[str]) -> Tensor:
        """Log-odds."""
        tokenizer, model = self._reranker
        if not self._answers_in_words:
            logits = model(**self._tokens(tokenizer, [query] * len(notes), notes)).logits.float()
            return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
        # The query is shortened here, because the prompt's end asks the question.
        prompts = [
            self._prompt.substitute(query=query[: 4 * MAX_TOKENS], note=note) + "\n\n"
            for note in notes
        ]
        tokens = self._tokens(
            tokenizer, prompts, add_special_tokens=False, truncation=False, max_length=None
        )
        logits = model(**tokens, logits_to_keep=1).logits[:, -1].float()
        yes, no = (tokenizer.encode(word, add_special_tokens=False)[0] for word in ("yes", "no"))
        return logits[:, yes] - logits[:, no]

    @torch.no_grad()
    def _rerank(self, query: str, notes: Sequence[str]) -> np.ndarray:
        return torch.nn.functional.logsigmoid(self._relevance(query, notes)).cpu().numpy()

    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        return await asyncio.wrap_future(self._thread.submit(self._embed, texts))

    async def rerank(self, query: str, notes: Sequence[str]) -> np.ndarray:
        return await asyncio.wrap_future(self._thread.submit(self._rerank, query, notes))
