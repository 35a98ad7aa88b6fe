"""A built shop on disk. Opening one reads nothing; products are parsed as they are shown."""

import mmap
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from snakelm.runtime.files import json_line
from snakelm.webshop.shop.goals import SPLITS, Goal, make_goal
from snakelm.webshop.shop.products import Product, Wish
from snakelm.webshop.shop.search import Index, mapped

CACHED_PRODUCTS = 4096


@contextmanager
def record_writer(path: Path) -> Iterator[Callable[[Any], None]]:
    """Write JSONL, with the offsets that let `Records` find a line by its number."""
    offsets = array("q", [0])
    with path.open("wb") as stream:
        yield lambda record: offsets.append(offsets[-1] + stream.write(json_line(record)))
    np.save(path.with_suffix(".offsets.npy"), offsets)


class Records:
    def __init__(self, path: Path) -> None:
        self._offsets = mapped(path.with_suffix(".offsets.npy"))
        with path.open("rb") as stream:
            self._bytes = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: int) -> Any:
        return orjson.loads(self._bytes[self._offsets[number] : self._offsets[number + 1]])


class Shop:
    def __init__(self, folder: Path) -> None:
        self.index = Index(folder)
        self.prices = mapped(folder / "prices.npy")
        self.splits = {name: mapped(folder / f"goals-{name}.npy") for name in SPLITS}
        self._first_goals = mapped(folder / "first-goals.npy")
        self._wishes = Records(folder / "wishes.jsonl")
        products = Records(folder / "products.jsonl")
        self.product = lru_cache(CACHED_PRODUCTS)(lambda number: Product(**products[number]))

    def goal(self, split: str, seed: int) -> Goal:
        goals = self.splits[split]
        number = int(goals[seed % len(goals)])
        place = int(self._first_goals.searchsorted(number, side="right")) - 1
        product, wish, cap = self._wishes[place]
        combination = number - int(self._first_goals[place])
        return make_goal(self.product(product), Wish(**wish), cap, combination)
