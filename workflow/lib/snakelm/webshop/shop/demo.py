"""A shop small enough for a model with no pre-training to learn."""

from collections.abc import Iterator
from typing import Any

KINDS = ("lamp", "mug", "chair", "vase", "clock", "bowl", "shelf", "tray")
OPTIONS = {
    "color": ("red", "green", "blue", "white", "black"),
    "size": ("small", "medium", "large", "huge"),
}
PAGE_WORDS = (
    "system user assistant Instruction and with price lower than dollars Back to Search Page Total "
    "results Next Prev Price Rating Description Features Reviews Buy Now search click buy now "
    "first Open the best match Choose an option it Shop for 00 20 30 40 50"
)


def catalogue() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for number, kind in enumerate(KINDS):
        yield (
            {
                "asin": f"d{number:02d}",
                "name": kind,
                "full_description": "",
                "small_description": [],
                "pricing": f"${1 + number}",
                "customization_options": {
                    name: [{"value": value} for value in values] for name, values in OPTIONS.items()
                },
                "query": kind,
                "product_category": kind,
            },
            {
                "attributes": ["handmade"],
                "instruction": kind,
                "instruction_attributes": ["handmade"],
            },
        )


def vocabulary() -> list[str]:
    """The words of this shop's pages, for a tokenizer to learn as single tokens."""
    asins = [item["asin"] for item, _ in catalogue()]
    values = [value for values in OPTIONS.values() for value in values]
    words = [*KINDS, *OPTIONS, *values, *asins, *PAGE_WORDS.split()]
    tags = ["<think>", "</think>", "<answer>", "</answer>", " [SEP]"]
    return [*words, *(f" {word}" for word in words), *tags]
