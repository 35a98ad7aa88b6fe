"""Goals, their price caps, and the three splits. A goal is built only when it is played."""

import random
from array import array
from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from snakelm.errors import SnakelmError
from snakelm.webshop.settings import Catalogue
from snakelm.webshop.shop.products import Product, Wish

NO_CAP = 1_000_000.0
MAX_GOALS = 200_000_000
SPLITS = ("test", "validation", "train")


@dataclass(frozen=True, slots=True)
class Goal:
    product: Product
    text: str
    attributes: list[str]
    # (group, value). A human's wish names no group.
    options: list[tuple[str | None, str]]
    price_cap: float


def draw_cap(price: float, draws: random.Random) -> float:
    first = int(price // 10 + 1) * 10
    above = [float(cap) for cap in range(first, min(first + 40, 1000), 10)]
    return max(draws.sample(above, 2)) if len(above) >= 2 else NO_CAP


def goal_count(product: Product, wish: Wish) -> int:
    return prod(map(len, product.options.values())) if wish.options is None else 1


def make_goal(product: Product, wish: Wish, price_cap: float, combination: int) -> Goal:
    options: list[tuple[str | None, str]] = [(None, value) for value in wish.options or ()]
    text = wish.text
    if wish.options is None and product.options:
        for name in sorted(product.options, reverse=True):
            combination, choice = divmod(combination, len(product.options[name]))
            options.insert(0, (name, product.options[name][choice]))
        text += " with " + ", and ".join(f"{name}: {value}" for name, value in options)
    if price_cap != NO_CAP:
        text += f", and price lower than {price_cap:.2f} dollars"
    return Goal(product, text, wish.attributes, options, price_cap)


def _split_by_product(order: np.ndarray, owners: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    products, goals = np.unique(owners, return_counts=True)
    shuffled = np.random.RandomState(233).permutation(len(products))
    splits, left, ordered_owners = [], np.ones(len(order), bool), owners[order]
    for size in sizes:
        # A few products hold most goals, so a split also takes its share of the products.
        enough_goals = int(np.searchsorted(goals[shuffled].cumsum(), size)) + 1
        count = max(enough_goals, ceil(len(products) * size / len(order)))
        inside = np.isin(ordered_owners, products[shuffled[:count]])
        splits.append(order[inside])
        shuffled, left = shuffled[count:], left & ~inside
    return [*splits, order[left]]


def split_goals(owners: np.ndarray, settings: Catalogue) -> dict[str, np.ndarray]:
    """Each split's goal numbers. `owners` holds each goal's product."""
    shuffled = array("i", range(len(owners)))
    # WebShop shuffles once, and RAGEN again.
    for seed in (233, 42):
        random.Random(seed).shuffle(shuffled)
    order, sizes = np.asarray(shuffled), [settings.test_goals, settings.validation_goals]
    if settings.split == "goal" or not len(order):
        splits = np.split(order, np.cumsum(sizes))
    else:
        splits = _split_by_product(order, owners, sizes)
    if not len(splits[-1]):
        raise SnakelmError(
            f"The shop has {len(order):,} goals, which leaves none to train on after "
            f"webshop.test_goals = {sizes[0]} and webshop.validation_goals = {sizes[1]}."
        )
    return dict(zip(SPLITS, splits, strict=True))
