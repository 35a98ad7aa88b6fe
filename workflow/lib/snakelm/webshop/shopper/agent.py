"""The shop as an environment: its pages in the study's prompts, and replies as actions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import Template

from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.thinking import OPENING
from snakelm.rl.environment import Info, Player, Speaker
from snakelm.train.episodes import Episode
from snakelm.webshop.settings import Episodes
from snakelm.webshop.shop.browser import NEXT, Browser
from snakelm.webshop.shop.score import RULES

_REPLY = re.compile(r"<think>.*?</think>\s*<answer>(.*?)</answer>", re.DOTALL)
_TAGS = re.compile(r"</?think>|</?answer>|<\|im_(?:start|end)\|>")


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


@dataclass(frozen=True)
class _Turn:
    action: str | None
    valid: bool
    effective: bool
    past_the_end: bool


class _Visit:
    """The browser has its goal already, so the seed is not read."""

    def __init__(self, browser: Browser, prompts: Mapping[str, str], settings: Episodes) -> None:
        self._browser, self._prompts, self._settings = browser, prompts, settings
        self.turns: list[_Turn] = []

    def _say(self, name: str, **fields: object) -> str:
        return Template(self._prompts[name]).substitute(fields)

    def _look(self) -> tuple[str, Info]:
        browser, turns, page = self._browser, self.turns, self._browser.observation()
        prompt = self._say(
            "turn",
            feedback=self._say("warning") if turns and turns[-1].action is None else "",
            turn=len(turns) + 1,
            turns_left=self._settings.max_turns - len(turns),
            observation=page if turns else f"Instruction: {browser.goal.text}",
            actions=", ".join(available_actions(browser)),
        )
        # A page does not show which options are chosen, and a sub-page not whose it is.
        item = browser.item.asin if browser.page in ("item", "sub") else None
        return prompt.strip(), {"state": [page, item, browser.chosen]}

    async def reset(self, *, seed: int, options: Info) -> tuple[str, Info]:
        prompt, info = self._look()
        system = self._say("system", max_turns=self._settings.max_turns)
        return prompt, info | {"system": system, "reply_start": OPENING}

    async def step(self, action: str) -> tuple[str, float, bool, bool, Info]:
        browser, parsed, before = self._browser, parse_reply(action), self._browser.state()
        valid = parsed is not None and browser.act(parsed)
        self.turns.append(_Turn(parsed, valid, browser.state() != before, browser.past_the_end))
        if browser.score:
            success = browser.score.graded[self._settings.success_rule] >= 1
            return "", float(success), True, False, {"success": success}
        prompt, info = self._look()
        penalty = self._settings.format_penalty * (parsed is None)
        return prompt, 0.0 - penalty, False, False, info | {"success": False}


class Agent:
    def __init__(self, chat: ChatFormat, prompts: Mapping[str, str], settings: Episodes) -> None:
        self.chat, self._prompts, self._settings = chat, prompts, settings

    async def play(
        self, browser: Browser, speak: Speaker, split: str = "train", seed: int = 0
    ) -> Episode:
        visit = _Visit(browser, self._prompts, self._settings)
        episode = await Player(self.chat, self._settings).play(visit, split, seed, speak)
        rule, result, turns = self._settings.success_rule, browser.score, visit.turns
        graded = result.graded if result else dict.fromkeys(RULES, 0.0)
        success, unparsed = episode.metrics["success"], sum(turn.action is None for turn in turns)
        episode.metrics |= {f"success_{name}": float(graded[name] >= 1) for name in RULES} | {
            "episodic_return": graded[rule],
            "num_actions": len(turns) - unparsed,
            "action_is_valid": sum(turn.valid for turn in turns) / len(turns),
            "action_is_effective": sum(turn.effective for turn in turns) / len(turns),
            "end_of_page": sum(turn.past_the_end for turn in turns) / len(turns),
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
        episode.record |= {
            "goal": browser.goal.text,
            "wanted": browser.goal.product.asin,
            "bought": browser.item.asin if result else None,
            "options": browser.chosen,
            "missed": _missed(browser, rule),
            "score": graded,
        }
        for shown, turn in zip(episode.record["turns"], turns, strict=True):
            shown |= {"action": turn.action, "valid": turn.valid}
        return episode
