"""One episode: the conversation between the policy and the shop, as token ids."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from string import Template

from snakelm.errors import SnakelmError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.engine import Generation
from snakelm.llm.thinking import OPENING
from snakelm.train.episodes import Episode, Segment
from snakelm.webshop.settings import Episodes
from snakelm.webshop.shop.browser import NEXT, Browser
from snakelm.webshop.shop.score import RULES

_REPLY = re.compile(r"<think>.*?</think>\s*<answer>(.*?)</answer>", re.DOTALL)
_TAGS = re.compile(r"</?think>|</?answer>|<\|im_(?:start|end)\|>")
# Given the context so far and the turn number, the policy's next reply.
Speaker = Callable[[list[int], int], Awaitable[Generation]]


def parse_reply(text: str) -> str | None:
    """The first action of a well-formed reply."""
    match = _REPLY.search(text)
    actions = map(str.strip, _TAGS.sub("", match[1]).split("||")) if match else iter(())
    return next(filter(None, actions), None)


def available_actions(browser: Browser) -> list[str]:
    if browser.page == "search":
        return ["search[...]"]
    hidden = NEXT if browser.past_the_end else None
    return [f"click[{target}]" for target in browser.clickables() if target != hidden]


def _missed(browser: Browser, rule: str) -> list[str]:
    """What the purchase lacked, in words."""
    if not (result := browser.score):
        return ["nothing was bought"]
    goal = browser.goal
    parts = {
        "the kind of product": result.r_type,
        f"an attribute of {', '.join(goal.attributes)}": result.r_att,
        f"an option of {', '.join(v for _, v in goal.options)}": (result.r_option or {}).get(
            rule, 1
        ),
        f"the price limit of ${goal.price_cap:g}": result.r_price,
    }
    return [part for part, met in parts.items() if met < 1]


@dataclass
class _Turn:
    prompt: str
    reply: list[int]
    text: str
    action: str | None
    valid: bool
    effective: bool
    past_the_end: bool


class Agent:
    def __init__(self, chat: ChatFormat, prompts: Mapping[str, str], settings: Episodes) -> None:
        self.chat, self._settings = chat, settings
        self._system = Template(prompts["system"]).substitute(max_turns=settings.max_turns)
        self._turn = Template(prompts["turn"])
        self._warning = Template(prompts["warning"]).substitute()
        self._prefill = [] if chat.opens_thinking else chat.encode(OPENING)

    def _prompt(self, browser: Browser, turns: list[_Turn]) -> str:
        observation = browser.observation() if turns else f"Instruction: {browser.goal.text}"
        return self._turn.substitute(
            feedback=self._warning if turns and turns[-1].action is None else "",
            turn=len(turns) + 1,
            turns_left=self._settings.max_turns - len(turns),
            observation=observation,
            actions=", ".join(available_actions(browser)),
        ).strip()

    def _fits(self, tokens: int) -> bool:
        return tokens + self._settings.max_reply_tokens <= self._settings.context

    def _context(self, turns: list[_Turn], prompt: str) -> list[int] | None:
        """The system message, as many of the latest whole turns as fit, and `prompt`."""
        for first in range(len(turns) + 1):
            opening, *later = [*(turn.prompt for turn in turns[first:]), prompt]
            messages = [
                {"role": "system", "content": self._system},
                {"role": "user", "content": opening},
            ]
            tokens = self.chat.prompt(messages) + self._prefill
            for turn, text in zip(turns[first:], later, strict=True):
                tokens += turn.reply + self.chat.next_turn(turn.reply, text) + self._prefill
            if self._fits(len(tokens)):
                return tokens
        return None

    async def play(self, browser: Browser, speak: Speaker) -> Episode:
        turns: list[_Turn] = []
        segments: list[Segment] = []
        while len(turns) < self._settings.max_turns and browser.score is None:
            prompt = self._prompt(browser, turns)
            more = self.chat.next_turn(turns[-1].reply, prompt) + self._prefill if turns else []
            if turns and self._fits(len(segments[-1].tokens) + len(more)):
                segments[-1].tokens += more
            elif tokens := self._context(turns, prompt):
                segments.append(Segment(tokens))
            elif turns:
                break
            else:
                raise SnakelmError("webshop.context cannot hold the first prompt and one reply.")
            reply = await speak(list(segments[-1].tokens), len(turns))
            segments[-1].add_reply(reply)
            text = OPENING + self.chat.decode(reply.tokens)
            action, before = parse_reply(text), browser.state()
            valid = action is not None and browser.act(action)
            effective = browser.state() != before
            turns.append(
                _Turn(prompt, reply.tokens, text, action, valid, effective, browser.past_the_end)
            )
        return self._episode(browser, turns, segments)

    def _episode(self, browser: Browser, turns: list[_Turn], segments: list[Segment]) -> Episode:
        rule, result = self._settings.success_rule, browser.score
        graded = result.graded if result else dict.fromkeys(RULES, 0.0)
        success, unparsed = float(graded[rule] >= 1), sum(turn.action is None for turn in turns)
        reward = success - self._settings.format_penalty * unparsed
        metrics = {f"success_{name}": float(graded[name] >= 1) for name in RULES} | {
            "success": success,
            "episodic_return": graded[rule],
            "num_actions": len(turns) - unparsed,
            "action_is_valid": sum(turn.valid for turn in turns) / len(turns),
            "action_is_effective": sum(turn.effective for turn in turns) / len(turns),
            "end_of_page": sum(turn.past_the_end for turn in turns) / len(turns),
            "context_trims": len(segments) - 1,
            "page_too_long": float(not result and len(turns) < self._settings.max_turns),
            "traj_sum/reward": success,
            "traj_sum/raw_reward": graded[rule],
            "traj_sum/success_purchase": float(result is not None),
            "traj_sum/success_find": success,
            "traj_sum/manager_invalid_action": unparsed,
            "traj_sum/r_type": result.r_type if result else 0.0,
            "traj_sum/r_att": result.r_att if result else 0.0,
            "traj_sum/r_option": result.r_option[rule] if result and result.r_option else 0.0,
            "traj_sum/r_price": result.r_price if result else 0.0,
        }
        record: dict[str, object] = {
            "goal": browser.goal.text,
            "wanted": browser.goal.product.asin,
            "bought": browser.item.asin if result else None,
            "options": browser.chosen,
            "missed": _missed(browser, rule),
            "score": graded,
            "return": reward,
            "turns": [
                {
                    "prompt": turn.prompt,
                    "reply": turn.text,
                    "action": turn.action,
                    "valid": turn.valid,
                }
                for turn in turns
            ],
        }
        return Episode(segments, reward, metrics, record)
