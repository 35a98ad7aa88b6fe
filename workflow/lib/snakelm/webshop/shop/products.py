"""Read WebShop's product, attribute and instruction files as streams."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import ijson

from snakelm.errors import InputError
from snakelm.runtime.files import open_text

MAX_PRODUCTS = 5_000_000
NO_PRICE = 100.0
NO_ATTRIBUTE = "DUMMY_ATTR"


@dataclass(frozen=True, slots=True)
class Product:
    asin: str
    name: str
    description: str
    bullets: list[str]
    # One price, or the two ends of a range.
    prices: list[float]
    options: dict[str, list[str]]
    attributes: list[str]
    query: str
    category_path: str

    @property
    def price_tag(self) -> str:
        return " to ".join(f"${price}" for price in self.prices)


def _stream(path: Path, opening: str, parse: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    with open_text(path) as text:
        chunks = iter(partial(text.read, 1 << 16), "")
        first = next(chunks, "")
        if not first.lstrip().startswith(opening):
            raise InputError(path, f"must be one JSON value that starts with {opening}")
        count = 0
        try:
            for item in parse(ijson.from_iter(map(str.encode, chain([first], chunks)))):
                count += 1
                if count > MAX_PRODUCTS:
                    raise InputError(path, f"has more than {MAX_PRODUCTS:,} entries")
                yield item
        except ijson.JSONError as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(path, f"not valid JSON after entry {count} ({cause})") from None


def _texts(given: Any, field: str) -> list[str]:
    if not isinstance(given, list) or not all(isinstance(item, str) for item in given):
        raise ValueError(f"`{field}` must be a list of texts")
    return given


def _text(record: dict[str, Any], field: str, required: bool = False) -> str:
    value = record.get(field)
    if value is None and not required:
        return ""
    if not isinstance(value, str):
        raise ValueError(f"`{field}` must be text")
    return value


def _by_asin(path: Path, read: Callable[[Any], Any]) -> dict[str, Any]:
    entries = {}
    for asin, entry in _stream(path, "{", partial(ijson.kvitems, prefix="", use_float=True)):
        try:
            entries[asin] = read(entry)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(path, f"entry {asin}: {error}") from None
    return entries


@dataclass(frozen=True, slots=True)
class Wish:
    """An instruction. `options` is None for a synthetic one, which asks for each combination."""

    text: str
    attributes: list[str]
    options: list[str] | None = None


def read_attributes(path: Path) -> dict[str, tuple[list[str], Wish | None]]:
    def read(entry: Any) -> tuple[list[str], Wish | None]:
        attributes = _texts(entry.get("attributes", [NO_ATTRIBUTE]), "attributes")
        if entry.get("instruction") is None:
            return attributes, None
        wanted = _texts(entry.get("instruction_attributes"), "instruction_attributes")
        return attributes, Wish(_text(entry, "instruction"), wanted)

    return _by_asin(path, read)


def read_human_wishes(path: Path) -> dict[str, list[Wish]]:
    def read(records: Any) -> list[Wish]:
        return [
            Wish(
                _text(record, "instruction", required=True).strip("."),
                record["instruction_attributes"],
                _texts(record.get("instruction_options", []), "instruction_options"),
            )
            for record in records
            if _texts(record.get("instruction_attributes"), "instruction_attributes")
        ]

    return _by_asin(path, read)


def option_value(text: str) -> str:
    return text.strip().replace("/", " | ").lower()


def parse_prices(pricing: str) -> list[float]:
    if not pricing.strip():
        return [NO_PRICE]
    try:
        prices = [float(re.sub(r"[^\d.]", "", piece)) for piece in pricing.split("$")[1:3]]
    except ValueError:
        prices = []
    if not prices:
        raise ValueError(f"`pricing` is {pricing!r}; write it as $19.99 or $5 to $9")
    return prices


def _product(record: dict[str, Any], asin: str, attributes: list[str]) -> Product:
    bullets = record.get("small_description") or []
    groups = record.get("customization_options") or {}
    return Product(
        asin=asin,
        name=_text(record, "name", required=True),
        description=_text(record, "full_description"),
        bullets=[bullets] if isinstance(bullets, str) else _texts(bullets, "small_description"),
        prices=parse_prices(_text(record, "pricing")),
        options={
            name.lower(): [option_value(_text(choice, "value", required=True)) for choice in group]
            for name, group in groups.items()
            if group is not None
        },
        attributes=attributes,
        query=_text(record, "query").lower().strip(),
        category_path=_text(record, "product_category"),
    )


def read_products(path: Path, attributes: Callable[[str], list[str]]) -> Iterator[Product]:
    seen = set()
    records = _stream(path, "[", partial(ijson.items, prefix="item", use_float=True))
    for number, record in enumerate(records, 1):
        try:
            asin = _text(record, "asin", required=True)
            if asin != "nan" and len(asin) <= 10 and asin not in seen:
                seen.add(asin)
                yield _product(record, asin, attributes(asin))
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(path, f"product {number}: {error}") from None
