"""Time the shop: steps on the 1,000-product set, then build and search on a large generated one.

The original needs Java, so the baseline is its method in plain Python: each page is rendered to
HTML and parsed back, and a search walks its postings one by one.
"""

import argparse
import gzip
import html
import json
import multiprocessing
import random
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from html.parser import HTMLParser
from pathlib import Path
from statistics import median
from time import perf_counter

import harness

import numpy as np
import orjson
import xxhash

from snakelm.webshop.settings import Catalogue
from snakelm.webshop.shop.analysis import terms
from snakelm.webshop.shop.browser import Browser
from snakelm.webshop.shop.build import write_shop
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shop.search import Index

STEPS = 30_000


class PlainIndex(Index):
    def scores(self, query):
        totals = Counter()
        for term in terms(query):
            for start, end in self._spans[self._terms == term]:
                for document, weight in zip(
                    self._documents[start:end], self._weights[start:end], strict=True
                ):
                    totals[document] += weight
        return np.array([totals[number] for number in range(len(self._asin_ranks))], np.float32)


class HtmlBrowser(Browser):
    def observation(self):
        texts, parser = [], HTMLParser()
        parser.handle_data = texts.append
        parser.feed(
            "".join(
                f"<div><p>{html.escape(field)}</p></div>"
                for field in super().observation().split(" [SEP] ")
            )
        )
        return " [SEP] ".join(texts)


def peak_mb():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def alone(work, *arguments):
    """Run in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def walk(folder, plain):
    """Nine-step episodes of searches for the goal and random clicks, a third of them purchases."""
    shop, draws, seen = Shop(folder), random.Random(0), xxhash.xxh3_64()
    shop.index = PlainIndex(folder) if plain else shop.index
    started, turn = perf_counter(), 9
    for step in range(STEPS):
        if turn == 9:
            browser, turn = (HtmlBrowser if plain else Browser)(shop, shop.goal("train", step)), 0
        targets = browser.clickables()
        buying = browser.page == "item" and draws.random() < 0.3
        browser.act(
            f"click[{'buy now' if buying else draws.choice(targets)}]"
            if targets
            else f"search[{browser.goal.text}]"
        )
        seen.update((str(browser.score) if browser.score else browser.observation()).encode())
        turn = 9 if browser.score else turn + 1
    return {
        "steps_per_second": STEPS / (perf_counter() - started),
        "peak_mb": peak_mb(),
        "pages": seen.hexdigest(),
    }


def generate(folder, count):
    """The real products over and over, each with words of its own and another's description."""
    real = json.loads(gzip.decompress(harness.SMALL_SHOP["products"].read_bytes()))
    wishes, draws = json.loads(harness.SMALL_SHOP["attributes"].read_text()), random.Random(0)
    files = {name: folder / f"large-{name}.json" for name in ("products", "attributes")}
    with files["products"].open("wb") as products, files["attributes"].open("wb") as attributes:
        for number in range(count):
            model, asin = real[number % len(real)], f"G{number:09d}"
            own = {
                "asin": asin,
                "name": f"brand{draws.randrange(200_000)} x{number} {model['name']}",
            }
            own["full_description"] = draws.choice(real)["full_description"]
            products.write((b"," if number else b"[") + orjson.dumps(model | own))
            attributes.write(
                (b"," if number else b"{") + orjson.dumps({asin: wishes[model["asin"]]})[1:-1]
            )
        products.write(b"]")
        attributes.write(b"}")
    return files


def build(folder, files):
    started = perf_counter()
    summary = write_shop(folder, files, Catalogue())
    return summary | {
        "file_gb": files["products"].stat().st_size / 1e9,
        "build_seconds": perf_counter() - started,
        "build_peak_mb": peak_mb(),
    }


def search(folder):
    started = perf_counter()
    shop = Shop(folder)
    opened, times = perf_counter() - started, []
    for goal in [shop.goal("train", seed) for seed in range(200)]:
        started = perf_counter()
        assert len(shop.index.search(goal.text)) == 50
        times.append(1000 * (perf_counter() - started))
    return {
        "open_seconds": opened,
        "median_search_ms": median(times),
        "slowest_search_ms": max(times),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--products", type=int, default=1_180_000, help="0 leaves out the large set"
    )
    parser.add_argument("--device", help="ignored: the shop runs on the CPU")
    parser.add_argument("--scratch", type=Path, help="a folder to build in and keep")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch), arguments.scratch or Path(scratch, "large")
        harness.small_shop(small)
        figures = {"ours": alone(walk, small, False), "plain": alone(walk, small, True)}
        assert figures["ours"]["pages"] == figures["plain"]["pages"]
        if arguments.products:
            large.mkdir(parents=True, exist_ok=True)
            figures["large"] = alone(build, large, generate(large, arguments.products)) | alone(
                search, large
            )
    ratio = figures["ours"]["steps_per_second"] / figures["plain"]["steps_per_second"]
    print(json.dumps({"ratios": {"steps_vs_plain": ratio}} | figures))


if __name__ == "__main__":
    main()
