"""WebShop's score of a purchase, under three rules for matching options.

ragen      as published: the chosen colour is reduced to a colour word, the wanted one is not
corrected  the same, and equal values always match
exact      only equal values match, so `large` does not pass for `x-large`
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import fuzz, utils

from snakelm.webshop.shop.analysis import STOP_WORDS
from snakelm.webshop.shop.goals import Goal
from snakelm.webshop.shop.products import Product, option_value

RULES = ("corrected", "ragen", "exact")
# WebShop's list. Its order matters: the first word found inside a value stands for it.
COLOURS = (
    "alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown "
    "burgundy camel camo caramel champagne charcoal cheetah chestnut chocolate christmas coffee "
    "cognac copper coral cranberry cream crystal dark denim eggplant elephant espresso fuchsia "
    "gold granite grape graphite grass gray green grey heather indigo ivory ivy khaki lavender "
    "lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor "
    "mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red "
    "rose royal rust sand sapphire seashell silver skull slate steel stone stonewash sunflower "
    "tan taupe teal tiger turquoise violet walnut wheat white wine yellow"
).split()
_DROP_LATIN_1 = dict.fromkeys(range(0x80, 0x100))


@dataclass(frozen=True, slots=True)
class Score:
    """`graded` holds each rule's score; the rest are its parts."""

    graded: dict[str, float]
    r_type: float
    r_att: float
    r_option: dict[str, float] | None
    r_price: float


def similar(first: str, second: str) -> bool:
    cleaned = (utils.default_process(text.translate(_DROP_LATIN_1)) for text in (first, second))
    return round(fuzz.token_set_ratio(*cleaned)) > 85


@lru_cache(maxsize=1 << 14)
def colour(value: str) -> str:
    return next((word for word in COLOURS if word in value), value)


def title_words(product: Product) -> list[str]:
    """In place of the title's nouns, which would take a tagger."""
    words = re.findall(r"\w+", product.name.lower())
    return [word for word in words if word.isalpha() and word not in STOP_WORDS]


def _type_match(bought: Product, wanted: Product, nouns: Callable[[Product], list[str]]) -> float:
    wanted_nouns = nouns(wanted)
    shared = len(set(nouns(bought)) & set(wanted_nouns))
    overlap = shared / len(wanted_nouns) if wanted_nouns else 0.2
    if overlap < 0.1:
        return 0.1 if overlap else 0.0
    first, second = (
        {part.strip() for part in p.category_path.split("›")} for p in (bought, wanted)
    )
    return 1.0 if overlap > 0.2 or bought.query == wanted.query or len(first & second) >= 2 else 0.5


def _has_attribute(product: Product, wanted: str) -> bool:
    if any(similar(attribute, wanted) for attribute in product.attributes):
        return True
    texts = product.name, " ".join(product.bullets), product.description
    return any(wanted in text.lower() for text in texts)


def _option_matches(group: str | None, value: str, chosen: Collection[str]) -> dict[str, bool]:
    if group is None:
        target, value = colour(value), option_value(value)
    else:
        target = next((word for word in COLOURS if word in (group, value)), f"{group} {value}")
    fuzzy, equal = any(similar(colour(choice), target) for choice in chosen), value in chosen
    return {"corrected": fuzzy or equal, "ragen": fuzzy, "exact": equal}


def score(
    goal: Goal,
    bought: Product,
    chosen: Collection[str],
    price: float,
    nouns: Callable[[Product], list[str]] = title_words,
) -> Score:
    r_type, r_price = _type_match(bought, goal.product, nouns), float(price <= goal.price_cap)
    attributes = sum(_has_attribute(bought, wanted) for wanted in goal.attributes)
    matches = [_option_matches(group, value, chosen) for group, value in goal.options]
    options = {rule: sum(match[rule] for match in matches) for rule in RULES}
    wanted = len(goal.attributes) + len(matches) + 1
    return Score(
        graded={rule: r_type * (attributes + options[rule] + r_price) / wanted for rule in RULES},
        r_type=r_type,
        r_att=attributes / len(goal.attributes) if goal.attributes else 1.0,
        r_option={rule: options[rule] / len(matches) for rule in RULES} if matches else None,
        r_price=r_price,
    )
