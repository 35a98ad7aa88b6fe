"""Turn WebShop's files into a shop that opens at once."""

import random
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from snakelm.errors import InputError
from snakelm.runtime.job import Summary
from snakelm.webshop.settings import Catalogue
from snakelm.webshop.shop.catalogue import record_writer
from snakelm.webshop.shop.goals import MAX_GOALS, draw_cap, goal_count, split_goals
from snakelm.webshop.shop.products import (
    NO_ATTRIBUTE,
    Wish,
    read_attributes,
    read_human_wishes,
    read_products,
)
from snakelm.webshop.shop.search import IndexBuilder


def write_shop(
    folder: Path,
    files: Mapping[str, Path],
    settings: Catalogue,
    progress: Callable[[str], None] = lambda _: None,
) -> Summary:
    annotations = read_attributes(files["attributes"])
    if "human_goals" in files:
        wishes_of = read_human_wishes(files["human_goals"])
    else:
        wishes_of = {asin: [wish] for asin, (_, wish) in annotations.items() if wish}

    def attributes(asin: str) -> list[str]:
        return annotations.pop(asin)[0] if asin in annotations else [NO_ATTRIBUTE]

    draws, index = random.Random(settings.price_seed), IndexBuilder()
    prices: list[float] = []
    wishes: list[tuple[int, Wish, int]] = []
    with record_writer(folder / "products.jsonl") as write:
        for number, product in enumerate(read_products(files["products"], attributes)):
            write(product)
            index.add(product)
            low, *high = product.prices
            prices.append(draws.uniform(low, *high) if high else low)
            wishes += [(number, w, goal_count(product, w)) for w in wishes_of.get(product.asin, ())]
            progress(f"{number:,} products")
    counts = [count for *_, count in wishes]
    if not 0 < sum(counts) <= MAX_GOALS:
        source = files.get("human_goals", files["attributes"])
        cause = f"gives {sum(counts):,} goals for {files['products']}; allowed: 1 to {MAX_GOALS:,}"
        raise InputError(source, cause)
    index.save(folder)
    with record_writer(folder / "wishes.jsonl") as write:
        for number, wish, _ in wishes:
            write((number, wish, draw_cap(prices[number], draws)))
    np.save(folder / "prices.npy", prices)
    np.save(folder / "first-goals.npy", np.cumsum([0, *counts[:-1]]))
    owners = np.repeat(np.array([number for number, *_ in wishes], np.int32), counts)
    splits = split_goals(owners, settings)
    for name, goals in splits.items():
        np.save(folder / f"goals-{name}.npy", goals)
    return {"products": len(prices)} | {f"{name}_goals": len(g) for name, g in splits.items()}
