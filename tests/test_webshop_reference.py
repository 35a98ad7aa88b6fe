import hashlib
import json

import numpy as np
import pytest

from snakelm.rl import filters
from snakelm.rl.settings import PRESETS, GroupFilter
from snakelm.webshop.settings import Catalogue
from snakelm.webshop.shop.browser import Browser
from snakelm.webshop.shop.build import write_shop
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shop.goals import Goal
from snakelm.webshop.shop.score import COLOURS, score
from support import lines_of

pytestmark = [pytest.mark.reference, pytest.mark.xdist_group("shop")]


@pytest.fixture(scope="module")
def reference(shared):
    def read(name):
        path = shared / "reference/webshop" / name
        return lines_of(path) if name.endswith("l") else json.loads(path.read_text())

    return read


def built(shared, folder, human=False, **settings):
    data = shared / "data/webshop"
    files = {
        "products": data / "items_shuffle_1000.json.gz",
        "attributes": data / "items_ins_v2_1000.json",
    }
    files |= {"human_goals": data / "items_human_ins_1000.json"} if human else {}
    write_shop(folder, files, Catalogue(**settings))
    return Shop(folder)


def all_goals(shop):
    return [
        shop.goal(name, seed) for name, split in shop.splits.items() for seed in range(len(split))
    ]


@pytest.fixture(scope="module")
def shop(shared, reference, tmp_path_factory):
    return built(
        shared, tmp_path_factory.mktemp("shop"), price_seed=reference("goal_order.json")["seed"]
    )


@pytest.fixture(scope="module")
def products(shop):
    return {product.asin: product for product in map(shop.product, range(len(shop.prices)))}


@pytest.fixture(scope="module")
def wishes(shared):
    return json.loads((shared / "data/webshop/items_ins_v2_1000.json").read_text())


def options(product, vector):
    chosen = zip(sorted(product.options), vector, strict=True)
    return [(name, product.options[name][index]) for name, index in chosen if index is not None]


def test_filters(reference):
    for case in reference("filter_cases.jsonl"):
        # Unvalidated, because the cases include the one combination that a config is refused.
        rule = GroupFilter.model_construct(**case["config"])
        if case["mode"]:
            assert PRESETS[case["mode"]].model_dump() == case["config"]
        scores = filters.group_scores(rule.metric, case["rewards"])
        kept = filters.kept_groups(rule, scores)
        assert [filters.spread(g) for g in case["rewards"]] == pytest.approx(
            case["group_std"], abs=1e-6
        )
        assert sorted(scores[kept]) == pytest.approx(sorted(scores[case["kept"]]), abs=1e-6), case[
            "id"
        ]
        assert case["compare"] == "tie" or kept == case["kept"], case["id"]
        metrics = filters.rollout_metrics(case["rewards"], scores, kept)
        for name, value in (case.get("metrics") or {}).items():
            if case["compare"] == "exact" or "chosen" not in name:
                assert metrics[name.removeprefix("rollout/")] == pytest.approx(value, abs=1e-6), (
                    case["id"]
                )


def test_advantages(reference):
    for case in reference("advantage_cases.jsonl"):
        for returns, expected in zip(case["rewards"], case["advantages"], strict=True):
            if len(returns) > 1 and len(set(returns)) == 1:
                expected = [0] * len(returns)
            assert filters.advantages(returns, case["divide_by_std"]) == pytest.approx(
                expected, abs=1e-3
            )


def test_scores(reference, products, wishes):
    nouns, cases, same_success = reference("title_nouns.json"), reference("reward_cases.jsonl"), 0
    assert reference("colour_words.json") == COLOURS
    for case in cases:
        wanted, bought = products[case["goal_asin"]], products[case["asin"]]
        pairs = options(wanted, case["goal_options"])
        pairs = pairs if case["option_form"] == "pairs" else [(None, value) for _, value in pairs]
        goal = Goal(
            wanted, "", wishes[wanted.asin]["instruction_attributes"], pairs, case["price_upper"]
        )
        purchase = (
            goal,
            bought,
            [value for _, value in options(bought, case["options"])],
            case["price"],
        )
        result = score(*purchase, nouns=lambda product: nouns[product.asin])
        ours = [result.graded["ragen"], result.r_type, result.r_att, result.r_price]
        assert ours == pytest.approx(
            [case[k] for k in ("reward", "r_type", "r_att", "r_price")], abs=1e-9
        ), case["id"]
        assert (result.r_option and result.r_option["ragen"]) == pytest.approx(
            case["r_option"], abs=1e-9
        )
        same_success += (score(*purchase).graded["ragen"] >= 1) == (case["reward"] >= 1)
    assert same_success >= 0.99 * len(cases), "title words in place of nouns"


def test_searches(reference, shop, products, wishes):
    cases, exact = reference("search_cases.jsonl"), 0
    for case in cases:
        if source := case.get("query_from"):
            asin = source["asin"]
            case["query"] = (
                products[asin].name if source["field"] == "name" else wishes[asin]["instruction"]
            )
        found = shop.index.search(case["query"])
        exact += (
            len(found) == case["total"]
            and [shop.product(n).asin for n in found[:10]] == case["top10"]
        )
    print(f"{exact} of {len(cases)} searches in exact order")
    assert exact >= 0.97 * len(cases)


def test_goal_order_prices_and_caps(reference, shop, products):
    expected = reference("goal_order.json")
    assert dict(zip(products, shop.prices, strict=True)) == pytest.approx(expected["prices"])
    for goal, (asin, vector) in zip(all_goals(shop), expected["goals"], strict=True):
        assert (goal.product.asin, goal.options) == (asin, options(products[asin], vector))
        assert goal.price_cap == expected["price_upper"][asin]


def test_episodes(reference, shop, products):
    goals, nouns, agreed = all_goals(shop), reference("title_nouns.json"), []
    for case in reference("episode_cases.jsonl"):
        browser = Browser(shop, goals[case["goal_position"]])
        for step in case["steps"]:
            ((kind, value),) = step["action"].items()
            if kind == "click":
                value = f"click[{''.join(browser.clickables()[value : value + 1])}]"
            elif kind == "search_title":
                value = f"search[{products[value].name.replace('[', ' ').replace(']', ' ')}]"
            valid = browser.act(value)
            # Upstream calls a search away from the search page invalid, though it runs.
            same = valid == step["valid"] or value.startswith("search[")
            if browser.score:
                price = shop.prices[list(products).index(browser.item.asin)]
                purchase = browser.goal, browser.item, browser.chosen.values(), price
                graded = score(*purchase, nouns=lambda product: nouns[product.asin]).graded["ragen"]
                same &= step["done"] and np.isclose(graded, step["score"])
            else:
                digest = hashlib.sha256(browser.observation().encode()).hexdigest()[:16]
                seen = browser.page, digest, len(browser.clickables())
                same &= seen == (step["page"], step["obs_sha"], step["n_clickables"])
            agreed.append(same)
    print(f"{sum(agreed)} of {len(agreed)} steps agree")
    assert np.mean(agreed) >= 0.98


def test_buying_what_was_asked_scores_one(shop, products):
    prices = dict(zip(products, shop.prices, strict=True))
    for goal in all_goals(shop):
        result = score(
            goal, goal.product, [value for _, value in goal.options], prices[goal.product.asin]
        )
        assert result.graded["corrected"] == result.graded["exact"] == 1, goal.text


def test_the_split_by_product_shares_no_product(shared, shop, tmp_path):
    split = built(shared, tmp_path, split="product")
    test, validation, train = (
        {split.goal(name, seed).product.asin for seed in range(len(goals))}
        for name, goals in split.splits.items()
    )
    assert not (test & train or validation & train or test & validation)
    assert min(len(test), len(validation)) >= 30
    assert sorted(goal.text for goal in all_goals(split)) == sorted(
        goal.text for goal in all_goals(shop)
    )


def test_human_goals(shared, tmp_path):
    goals = all_goals(built(shared, tmp_path, human=True, test_goals=2, validation_goals=2))
    records = json.loads((shared / "data/webshop/items_human_ins_1000.json").read_text())
    assert len(goals) == sum(
        bool(r["instruction_attributes"]) for own in records.values() for r in own
    )
    for goal in goals:
        assert any(
            goal.text.startswith(r["instruction"].strip(".")) for r in records[goal.product.asin]
        )
        assert all(group is None for group, _ in goal.options)
