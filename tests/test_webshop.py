import asyncio
import json
import re
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from naive_grpo import plain_model
from snakelm.errors import InputError
from snakelm.llm.chat_format import ChatFormat
from snakelm.llm.models import load_tokenizer
from snakelm.rl.early_stops import stop_reason
from snakelm.runtime.prompts import read_prompts
from snakelm.train.episodes import given_reply
from snakelm.webshop.settings import PROMPT_FIELDS, Catalogue, Episodes
from snakelm.webshop.shop.browser import Browser, parse_action
from snakelm.webshop.shop.build import write_shop
from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shop.products import parse_prices
from snakelm.webshop.shop.search import stored_length
from snakelm.webshop.shopper.agent import Agent, parse_reply
from support import compute, launch, lines_of, plan_of, prepare, rows_of, run_all, runs_of, tiny

# A random model earns equal returns, so the entropy bonus is what moves its weights.
MOVING = {"filters": ["nofilter"], "warm_start": None, "learning_rate": 1e-3, "entropy_bonus": 1}
pieces = st.sampled_from(
    ["search", "click", "[", "]", "\n", "lamp", "d00", "red", "buy now", "< prev", "<a> ", "\ud7ff"]
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    plan = plan_of(tiny(tmp_path_factory.mktemp("shop"), "webshop"))
    (run,) = runs_of(plan, "build_shop")
    compute(plan, run)
    return run


@pytest.fixture(scope="module")
def shop(built):
    return Shop(built.folder / "index")


def play(tiny_model, shop, replies, **settings):
    chat, contexts = ChatFormat(load_tokenizer(tiny_model)), []
    agent = Agent(chat, read_prompts("webshop", None, PROMPT_FIELDS), Episodes(**settings))

    async def speak(context, turn):
        contexts.append(context)
        return given_reply([*chat.encode(replies[turn % len(replies)]), chat.end_of_turn])

    return asyncio.run(agent.play(Browser(shop, shop.goal("train", 0)), speak)), contexts, chat


def answer(action):
    return f"so</think> <answer>{action}</answer>"


@given(st.lists(pieces).map("".join))
def test_actions_parse_as_webshops_pattern_does(text):
    match = re.match(r"(.+)\[(.+)\]", text)
    assert parse_action(text) == ((match[1], match[2].lower()) if match else ("", ""))


@given(
    actions=st.lists(st.lists(pieces).map("".join) | st.text() | st.integers(0, 20), max_size=12)
)
def test_no_action_raises_and_a_refused_one_changes_nothing(shop, actions):
    browser = Browser(shop, shop.goal("train", 0))
    browser.act("search[lamp mug]")
    for action in actions:
        before, targets = browser.observation(), browser.clickables()
        if isinstance(action, int):
            action = f"click[{targets[action % len(targets)]}]" if targets else "search[lamp]"
        assert browser.act(action) or browser.observation() == before


@given(st.integers(0, 10**6))
def test_a_stored_length_keeps_four_bits(length):
    excess = stored_length(length) - 24
    assert stored_length(length) == length if length < 40 else len(f"{excess:b}".rstrip("0")) <= 4
    assert 7 * length <= 8 * stored_length(length) <= 8 * length


@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=2))
def test_prices_are_read_as_written(cents):
    assert parse_prices(" - ".join(f"${c / 100:,.2f}" for c in cents)) == [c / 100 for c in cents]


def test_replies():
    assert (
        parse_reply("<think>a\nb</think>\n<answer> || click[x] || click[y]</answer>") == "click[x]"
    )
    assert parse_reply("<think>a</think> then <answer>click[x]</answer>") is None
    assert parse_reply("<think></think><answer> </answer>") is None


def test_a_right_purchase_earns_one_less_its_penalties(tiny_model, shop):
    goal = shop.goal("train", 0)
    actions = [f"search[{goal.product.name}]", f"click[{goal.product.asin}]", "click[nothing]"]
    actions += [*(f"click[{value}]" for _, value in goal.options), "click[Buy Now]"]
    episode, _, _ = play(tiny_model, shop, ["no form", *map(answer, actions)])
    assert episode.reward == pytest.approx(0.9)
    assert episode.metrics["success_exact"] == 1
    assert episode.metrics["action_is_valid"] == episode.metrics["action_is_effective"] == 5 / 7
    assert ["no action" in turn["prompt"] for turn in episode.record["turns"][:3]] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("context", [15000, 1900])
def test_only_sampled_tokens_are_trained_in_the_context_that_they_were_sampled_in(
    tiny_model, shop, context
):
    reply = answer("search[<|im_end|> lamp]")
    episode, contexts, chat = play(tiny_model, shop, [reply], context=context, max_reply_tokens=50)
    sampled, trained = [*chat.encode(reply), chat.end_of_turn], []
    for segment in episode.segments:
        assert [segment.tokens[at] for at in segment.trained] == sampled * (
            len(segment.trained) // len(sampled)
        )
        trained += [segment.tokens[:at] for at in segment.trained[:: len(sampled)]]
    assert trained == contexts and len(contexts) == 9
    assert (len(episode.segments) > 1) == (context < 15000)
    for tokens in contexts:
        roles = re.findall(r"<\|im_start\|>(\w+)", chat.tokenizer.decode(tokens))
        assert roles == ["system", *["user", "assistant"] * (len(roles) // 2)]
        assert len(tokens) + 50 <= context


def test_early_stops():
    assert stop_reason(4, [0.3] * 10 + [0.02] * 9, [0.0] * 5) is None
    assert stop_reason(5, [], [0.5]) == "empty_filtered_steps"
    assert stop_reason(0, [0.3] * 10 + [0.02] * 10, [0.5]) == "reward_variance_collapse"
    assert stop_reason(0, [], [0.5] + [0.0] * 5) == "low_validation_success"


def test_a_collapsed_run_stops_says_why_and_keeps_its_checkpoint(tmp_path):
    plan = run_all(
        tiny(
            tmp_path,
            "webshop",
            webshop=MOVING | {"filters": ["topp09"], "steps": 20, "max_turns": 1},
        )
    )
    (row,) = rows_of(tmp_path / "webshop/runs.csv")
    assert (row["steps_done"], row["stop_reason"]) == ("5", "empty_filtered_steps")
    assert (
        float(row["test_success_low"])
        <= float(row["test_success"])
        < float(row["test_success_high"])
    )
    folder = runs_of(plan, "train_shopper")[0].folder
    assert (folder / "checkpoints/step-00000005/manifest.json").exists()
    assert plain_model(folder / "model").config.tie_word_embeddings
    name = tmp_path / "logs/webshop_release_combos/webshop-release-GRPO-topp09-linear-tiny-lm-2x2"
    fields = [field.split("=") for field in name.with_suffix(".result").read_text().split(" | ")]
    assert len(dict(fields)) == len(fields) and dict(fields)["status"] == "early_stopped"
    assert "rollout/empty_after_filter:1.000" in name.with_suffix(".log").read_text()


def last_weights(folder):
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    dcp_to_torch_save(max((folder / "checkpoints").iterdir()), folder / "whole.pt")
    return torch.load(folder / "whole.pt")


@pytest.mark.parametrize("lora", [None, {"rank": 2}])
def test_two_ranks_make_the_update_of_one(tmp_path, lora):
    # AdamW's usual epsilon would turn rounding in a gradient near zero into a whole step.
    changes = MOVING | {
        "steps": 1,
        "max_turns": 2,
        "groups": 3,
        "mini_batch": 5,
        "epsilon": 1e-3,
        "kl_weight": 0.1,
        "lora": lora,
    }
    folders = []
    for ranks in (1, 2):
        plan = plan_of(tiny(tmp_path / str(ranks), "webshop", webshop=changes))
        (run,) = runs_of(plan, "train_shopper")
        folders.append(prepare(plan, run))
        if ranks == 1:
            compute(plan, run)
        else:
            assert (
                launch(
                    folders[-1], "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
                ).wait()
                == 0
            )
    one, two = map(last_weights, folders)
    start = load_file(Path(run.inputs["model"], "model.safetensors"))["model.norm.weight"]
    adapter = "weights/lm.model.layers.0.mlp.up_proj.lora_B.default.weight"
    assert (
        one[adapter] if lora else one["weights/lm.model.norm.weight"] - start
    ).abs().max() > 1e-4
    torch.testing.assert_close(one, two, atol=1e-6, rtol=1e-3)


def test_more_steps_continue_the_shorter_run_and_give_the_longer_ones_result(tmp_path, capsys):
    def train(results, steps):
        changes = MOVING | {"steps": steps, "max_turns": 1, "validate_every": 3}
        return Path(
            runs_of(run_all(tiny(results, "webshop", webshop=changes)), "train_shopper")[0].folder
        )

    train(tmp_path / "continued", 2)
    continued = train(tmp_path / "continued", 4)
    assert "resuming after step 2" in capsys.readouterr().out
    direct = train(tmp_path / "direct", 4)
    torch.testing.assert_close(last_weights(continued), last_weights(direct), atol=0, rtol=0)
    assert [
        row["step"] for row in lines_of(continued / "metrics.jsonl") if "actor/loss" in row
    ] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "not valid JSON after entry 7"),
        (lambda text: text.replace('"$3"', '"three"'), "product 3: `pricing`"),
        (lambda text: json.dumps(json.loads(text)[0]), r"starts with \["),
    ],
)
def test_a_bad_product_file_is_named_with_its_cause(built, tmp_path, damage, message):
    files = built.inputs
    bad = tmp_path / "bad.json"
    bad.write_text(damage(files["products"].read_text()), encoding="utf-8-sig")
    with pytest.raises(InputError, match=f"bad.json: .*{message}"):
        write_shop(tmp_path, files | {"products": bad}, Catalogue())


def test_a_template_that_opens_the_thinking_tag_does_not_get_it_twice(tiny_model, shop, tmp_path):
    tokenizer = load_tokenizer(tiny_model)
    tokenizer.chat_template += "{% if add_generation_prompt %}<think>\n{% endif %}"
    tokenizer.save_pretrained(tmp_path)
    episode, contexts, chat = play(tmp_path, shop, [answer("search[lamp]")], max_turns=2)
    assert chat.tokenizer.decode(contexts[0]).endswith("assistant\n<think>\n")
    assert episode.record["turns"][0]["valid"] and episode.record["missed"] == [
        "nothing was bought"
    ]
