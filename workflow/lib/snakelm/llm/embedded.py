"""The engine interface on a transformers model in this process.

Waiting requests are decoded together. Each has its own seeded draws, so what it samples does
not depend on its neighbours, beyond rounding.
"""

import asyncio
import json
import random
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import llguidance
import llguidance.hf
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import ContextOverflow, Generation, Message, Reply, Sampling
from snakelm.llm.kv_cache import Decode, Prefill, PrefixCache, Span
from snakelm.llm.models import load_causal_lm, load_tokenizer, shares_prefixes
from snakelm.llm.torch_device import torch_device

BATCH_BYTES = 1 << 30
PREFIX_CACHE_BYTES = 1 << 30
PREFILL_TOKENS = 4096
# Turns of the event loop without a new request, after which the batch counts as complete.
QUIET_TURNS = 8


@dataclass
class _Request:
    prompt: list[int]
    sampling: Sampling
    grammar: llguidance.LLMatcher | None
    finished: asyncio.Future[Generation]
    draws: random.Random
    output: Generation = field(default_factory=lambda: Generation([], []))

    @property
    def longest(self) -> int:
        return len(self.prompt) + self.sampling.max_tokens


def _sample(logits: Tensor, requests: list[_Request]) -> tuple[list[int], list[float]]:
    logits = logits.float().cpu()
    for row, request in zip(logits, requests, strict=True):
        if request.grammar:
            allowed = bytearray(request.grammar.compute_logit_bias())
            row.masked_fill_(torch.frombuffer(allowed, dtype=torch.uint8) == 0, -torch.inf)
        if request.sampling.temperature not in (0, 1):
            row /= request.sampling.temperature
        if request.sampling.top_p < 1:
            ranked, order = row.softmax(0).sort(descending=True)
            row[order[ranked.cumsum(0) - ranked >= request.sampling.top_p]] = -torch.inf
    logprobs = logits.log_softmax(1)
    cumulative = logprobs.exp().cumsum(1, dtype=torch.float64)
    draws = torch.tensor([[request.draws.random()] for request in requests], dtype=torch.float64)
    drawn = torch.searchsorted(cumulative, draws * cumulative[:, -1:], right=True)
    greedy = torch.tensor([[request.sampling.temperature == 0] for request in requests])
    tokens = torch.where(greedy, logits.argmax(1, keepdim=True), drawn)
    return tokens[:, 0].tolist(), logprobs.gather(1, tokens)[:, 0].tolist()


class EmbeddedEngine:
    """For a model that shares prefixes, it caches them: so new weights need a new engine."""

    def __init__(self, model: Any, chat_format: ChatFormat, context: int) -> None:
        self.model = model
        self._format = chat_format
        self.context = context
        ends = model.generation_config.eos_token_id
        self._ends = {chat_format.end_of_turn, *(ends if isinstance(ends, list) else [ends])}
        config = model.config.get_text_config()
        heads = config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // heads
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        self._shape = config.num_hidden_layers, 2, key_heads, width
        self._decode = (
            self._decode_sharing if shares_prefixes(model.config) else self._decode_padded
        )
        self._waiting: list[_Request] = []
        self._worker: asyncio.Task[None] | None = None
        self._prefixes = PrefixCache(PREFIX_CACHE_BYTES)

    @classmethod
    def load(cls, folder: Path, context: int, device: str) -> "EmbeddedEngine":
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        model = load_causal_lm(folder, dtype).to(torch_device(device))
        return cls(model, ChatFormat(load_tokenizer(folder)), context)

    async def generate(self, prompt: list[int], sampling: Sampling) -> Generation:
        return await self._submit(prompt, sampling, None)

    async def chat(
        self, messages: list[Message], sampling: Sampling, schema: dict[str, Any] | None = None
    ) -> Reply:
        grammar = None
        if schema:
            compiled = llguidance.LLMatcher.grammar_from_json_schema(
                json.dumps(schema), overrides={"whitespace_flexible": False}
            )
            grammar = llguidance.LLMatcher(self._vocabulary, compiled)
            if grammar.is_error():
                raise ValueError(grammar.get_error())
        prompt = self._format.prompt(messages)
        tokens = (await self._submit(prompt, sampling, grammar)).tokens
        return Reply(
            self._format.decode(tokens), len(prompt), tokens[-1] not in self._ends, len(tokens)
        )

    @cached_property
    def _vocabulary(self) -> llguidance.LLTokenizer:
        size, end = self.model.config.get_text_config().vocab_size, self._format.end_of_turn
        return llguidance.hf.from_tokenizer(self._format.tokenizer, size, end)

    async def _submit(
        self, prompt: list[int], sampling: Sampling, grammar: llguidance.LLMatcher | None
    ) -> Generation:
        finished = asyncio.get_running_loop().create_future()
        request = _Request(prompt, sampling, grammar, finished, random.Random(sampling.seed))
        if request.longest > self.context:
            raise ContextOverflow(f"{request.longest} tokens exceed a context of {self.context}")
        self._waiting.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await finished

    async def _work(self) -> None:
        while self._waiting:
            quiet = 0
            while quiet < QUIET_TURNS:
                before = len(self._waiting)
                await asyncio.sleep(0)
                quiet = quiet + 1 if len(self._waiting) == before else 0
            batch = self._next_batch()
            try:
                if batch:
                    self._decode(list(batch))
            except Exception as error:
                for request in batch:
                    if not request.finished.done():
                        request.finished.set_exception(error)

    def _next_batch(self) -> list[_Request]:
        waiting = [request for request in self._waiting if not request.finished.done()]
        token_bytes = torch.Size(self._shape).numel() * self.model.dtype.itemsize
        count = longest = 0
        for request in waiting:
            longest = max(longest, request.longest)
            if count and (count + 1) * longest * token_bytes > BATCH_BYTES:
                break
            count += 1
        self._waiting = waiting[count:]
        return waiting[:count]

    def _prefill(self, batch: list[_Request], rows: Tensor) -> Tensor:
        """Fill `rows` with the prompts; return the hidden state at the end of each."""
        in_batch = PrefixCache()
        spans, tokens, last_states = [], [], []
        for request, row in zip(batch, rows, strict=True):
            reusable = request.prompt[:-1]
            found = self._prefixes.longest(reusable), in_batch.longest(reusable)
            start, known = max(found, key=lambda match: match[0])
            in_batch.add(request.prompt, row)
            spans.append(Span(row, start, len(request.prompt), known))
            tokens += request.prompt[start:]
            if len(tokens) >= PREFILL_TOKENS or request is batch[-1]:
                positions = torch.cat([torch.arange(span.start, span.end) for span in spans])
                ids = torch.tensor(tokens)
                hidden = self._forward(ids[None], positions[None], Prefill(spans))[0]
                ends = torch.tensor([span.end - span.start for span in spans]).cumsum(0) - 1
                last_states.append(hidden[ends])
                spans, tokens = [], []
        return torch.cat(last_states)

    def _forward(self, tokens: Tensor, positions: Tensor, layout: Prefill | Decode) -> Tensor:
        device = self.model.device
        return self.model.model(
            tokens.to(device), position_ids=positions.to(device), use_cache=False, layout=layout
        ).last_hidden_state

    def _take(self, request: _Request, token: int, logprob: float) -> bool:
        """Add a sampled token; return whether that has finished the request."""
        request.output.tokens.append(token)
        request.output.logprobs.append(logprob)
        if token in self._ends or len(request.output.tokens) == request.sampling.max_tokens:
            request.finished.set_result(request.output)
        elif request.grammar and not request.grammar.consume_token(token):
            raise ValueError(request.grammar.get_error())
        return request.finished.done()

    @torch.no_grad()
    def _decode_padded(self, batch: list[_Request]) -> None:
        """By the model's own attention and cache. Finished rows ride along to the end."""
        prompts = [torch.tensor(request.prompt, device=self.model.device) for request in batch]
        tokens = pad_sequence(prompts, batch_first=True, padding_side="left")
        real = pad_sequence(list(map(torch.ones_like, prompts)), True, padding_side="left")
        cache = None
        while rows := [row for row, request in enumerate(batch) if not request.finished.done()]:
            output = self.model(
                tokens,
                attention_mask=real,
                position_ids=(real.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
                cache=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            cache, tokens = output.cache, tokens[:, -1:].clone()
            real = pad(real, (0, 1), value=1)
            drawn = _sample(output.logits[rows, -1], [batch[row] for row in rows])
            for row, token, logprob in zip(rows, *drawn, strict=True):
                tokens[row] = token
                self._take(batch[row], token, logprob)

    @torch.no_grad()
    def _decode_sharing(self, active: list[_Request]) -> None:
        *outer, width = self._shape
        longest = max(request.longest for request in active)
        rows = self.model.lm_head.weight.new_zeros(len(active), *outer, longest, width)
        hidden = self._prefill(active, rows)
        while True:
            tokens, logprobs = _sample(self.model.lm_head(hidden), active)
            for index in reversed(range(len(active))):
                if self._take(request := active[index], tokens[index], logprobs[index]):
                    seen = request.prompt + request.output.tokens[:-1]
                    self._prefixes.add(seen, rows[index, ..., : len(seen), :].clone())
                    # The last row takes the free place, so active rows stay one dense block.
                    last = active.pop()
                    if last is not request:
                        active[index], rows[index] = last, rows[len(active)]
            if not active:
                return
            latest = torch.tensor([[request.output.tokens[-1]] for request in active])
            positions = torch.tensor([len(r.prompt) + len(r.output.tokens) - 1 for r in active])
            layout = Decode(rows[: len(active)], positions.to(rows.device))
            hidden = self._forward(latest, positions[:, None], layout)[:, 0]
