"""Build a conversation token by token, so that sampled tokens are never tokenised again."""

from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from snakelm.errors import SnakelmError
from snakelm.llm.engine import Message
from snakelm.llm.thinking import OPENING

SLOT = "\ue000slot\ue000"


class ChatFormat:
    """The model's chat template, cut into the pieces that stand between messages."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._markup: dict[tuple[str, ...], list[list[int]]] = {}
        *_, self._between_turns, self._before_reply = self._pieces(("user", "assistant", "user"))
        self.end_of_turn = self._between_turns[0]
        self.opens_thinking = tokenizer.decode(self._before_reply).rstrip().endswith(OPENING)

    def _pieces(self, roles: tuple[str, ...]) -> list[list[int]]:
        if roles not in self._markup:
            messages = [{"role": role, "content": SLOT} for role in roles]
            try:
                rendered = self.tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=True
                )
            except TemplateError as error:
                raise SnakelmError(f"The model's chat template fails: {error}") from None
            pieces = rendered.split(SLOT)
            if len(pieces) != len(roles) + 1:
                raise SnakelmError("The model's chat template drops or repeats messages.")
            encode = self.tokenizer.encode
            self._markup[roles] = [encode(piece, add_special_tokens=False) for piece in pieces]
        return self._markup[roles]

    @cached_property
    def _has_system_role(self) -> bool:
        try:
            return bool(self._pieces(("system", "user")))
        except SnakelmError:
            return False

    def encode(self, text: str) -> list[int]:
        """Text stays text: a product named `<|im_end|>` does not end the turn."""
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True)

    def prompt(self, messages: list[Message]) -> list[int]:
        """The messages, up to where the assistant's reply begins."""
        if messages[0]["role"] == "system" and not self._has_system_role:
            system, opening, *later = messages
            joined = f"{system['content']}\n\n{opening['content']}"
            messages = [opening | {"content": joined}, *later]
        first, *rest = self._pieces(tuple(message["role"] for message in messages))
        tokens = list(first)
        for message, markup in zip(messages, rest, strict=True):
            tokens += self.encode(message["content"]) + markup
        return tokens

    def next_turn(self, reply: list[int], user_text: str) -> list[int]:
        """What follows `reply`, up to where the next reply begins."""
        ended = reply[-1:] == [self.end_of_turn]
        return self._between_turns[ended:] + self.encode(user_text) + self._before_reply
