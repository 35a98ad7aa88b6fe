"""Several agents, reasoning models, hosted APIs and their cost."""

import asyncio
import json
import os
import shutil
import time
from email.utils import formatdate

import pandas as pd
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from scripted_server import HIDDEN, MODEL, Server, cast, kind_of
from snakelm.collab.settings import Collab
from snakelm.errors import SnakelmError, SpendingLimit
from snakelm.llm.api_key import without_key
from snakelm.llm.endpoint import seconds_to_wait
from snakelm.llm.models import load_tokenizer
from snakelm.llm.throttle import Throttle
from snakelm.runtime.store import read_result
from support import lines_of, plan_of, run_all, runs_of, snakemake
from test_collab import sessions_of, study

KEY = "sk-live-0123456789abcdef"


def error(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


class Hosted(Server):
    """Takes no `refused` field, and thinks."""

    def __init__(self, *refused):
        super().__init__()
        self.refused, self.bodies = refused, []

    def refusal(self, request):
        named = {*request, request.get("response_format", {}).get("type")}
        if named.intersection(self.refused):
            return error(400, "Bad request.")
        return self.bodies.append(request)

    def choice(self, request, text):
        text = f"```json\n{text}\n```" if "json_schema" in self.refused and text[0] == "{" else text
        return {"message": {"content": text, "reasoning_content": HIDDEN}, "finish_reason": "stop"}

    def written(self, request, text):
        return {"completion_tokens": 50, "completion_tokens_details": {"reasoning_tokens": 30}}

    async def _models(self, _http):
        return web.json_response({"data": [{"id": f"{MODEL}-2026-05-01"}]})


def test_what_a_server_refuses_is_left_out_and_said_and_extras_go_to_one_role(tmp_path):
    with Server() as plain, Hosted("max_tokens", "seed", "temperature", "json_schema") as hosted:
        own = {"url": hosted.url, "thinking": 1000, "extra_body": {"tier": "flex"}}
        own["price"] = {"input": 0, "output": 1e4}
        config = study(tmp_path, plain, agents={"a": own})
        config["collab"]["judge"]["url"] = hosted.url
        del config["collab"]["reflection"]
        plan = run_all(config)
    assert {session["status"] for session in sessions_of(plan)} == {"completed"}
    for body in (body for body in hosted.bodies if "ready" not in body["messages"][-1]["content"]):
        is_agent = kind_of(body) in ("agent", "select", "reflect")
        assert (body.get("tier"), body.get("reasoning_effort")) == (
            ("flex", "low") if is_agent else (None, None)
        )
        assert "top_p" in body and HIDDEN not in json.dumps(body)
    said = " ".join(read_result(tmp_path / "results/collab")["summary"]["warnings"])
    assert "`temperature` is left out; `seed` is left out; `json_schema` is left out" in said
    tokens = pd.read_csv(tmp_path / "results/collab/tokens.csv").set_index("role")
    assert list(
        tokens.loc["reflection"][["calls", "output_tokens", "thinking_tokens", "cost"]]
    ) == [12, 600, 360, 6]
    page = (tmp_path / "results/report.html").read_text()
    assert f"<summary>Agent&#39;s thinking</summary><p>{HIDDEN}" in page


class Limited(Server):
    """Takes four requests at a time, and asks any other to wait."""

    busy = refusals = too_soon = 0

    def __init__(self):
        super().__init__()
        self.not_before = {}

    def refusal(self, request):
        self.too_soon += time.monotonic() < self.not_before.get(request["seed"], 0)
        if self.busy >= 4:
            self.refusals += 1
            self.not_before[request["seed"]] = time.monotonic() + 0.2
            return error(429, "Slow down.", **{"Retry-After": "0.2"})
        return None

    async def think(self, request, text):
        self.busy += 1
        await asyncio.sleep(0.01)
        self.busy -= 1


def test_a_rate_limit_is_waited_out_with_fewer_requests_in_flight(tmp_path):
    with Limited() as server:
        plan = run_all(study(tmp_path, server, profiles=24, sessions=1))
    assert [session["status"] for session in sessions_of(plan)] == ["completed"] * 24
    assert not server.too_soon and 0 < server.refusals < len(server.requests) / 3


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (
            401,
            f"Incorrect API key provided: {KEY[:10]}****{KEY[-4:]}.",
            "api_key_env.*Incorrect API",
        ),
        (404, "The model does not exist", "`url` and `model`.*does not exist"),
        (429, "insufficient_quota", "credit is spent"),
        (400, "Your credit balance is too low", "credit is spent"),
        (400, "Unknown region", "plainest request.*Unknown region"),
    ],
)
def test_a_hopeless_server_stops_the_run_at_once(tmp_path, monkeypatch, status, message, advice):
    monkeypatch.setenv("TEST_KEY", KEY)
    with Server() as server, pytest.raises(SnakelmError, match=advice) as raised:
        server.refusal = lambda _: error(status, message)
        run_all(study(tmp_path, server, **cast(server.url, api_key_env="TEST_KEY")))
    assert KEY[:10] not in str(raised.value) and KEY[-4:] not in str(raised.value)


def test_a_wrong_key_is_found_before_any_job_and_a_dry_run_gives_the_cost(tmp_path):
    with Server(key="other") as server:
        paid = {"api_key_env": "TEST_KEY", "price": {"input": 1, "output": 2}}
        config, environment = study(tmp_path, server, judge=paid), os.environ | {"TEST_KEY": KEY}
        assert "judge (scripted): 12 calls" in (
            dry := snakemake("-n", config=config, env=environment)[1]
        )
        server.key = KEY + "x"
        status, output = snakemake(config=config, env=environment)
    assert "In all, about 0.01" in dry
    assert status == 1 and "HTTP 401" in output and KEY not in output
    assert not (tmp_path / "results/store").exists()


def test_a_spending_limit_holds_over_all_runs_and_a_higher_one_goes_on(tmp_path):
    def spent():
        return sum(
            json.loads(f.read_text())["spent"]
            for f in tmp_path.glob("results/store/*/*/tokens.json")
        )

    with Hosted() as server:
        paid = {"price": {"input": 0, "output": 1000}, "max_tokens": 60}
        config = study(tmp_path, server, methods=["oracle", "vanilla"], agent=paid, max_spend=1.5)
        with pytest.raises(SpendingLimit, match=r"max_spend = 1\.5"):
            run_all(config)
        assert 1.4 < spent() <= 1.5
        done = [
            row
            for file in tmp_path.glob("results/store/*/*/sessions.jsonl")
            for row in lines_of(file)
        ]
        config["collab"]["max_spend"] = 10
        run_all(config)
    whole = [
        row for file in tmp_path.glob("results/store/*/*/sessions.jsonl") for row in lines_of(file)
    ]
    assert done and len(whole) == 24 and all(row in whole for row in done) and 2.99 < spent() < 3.5


@pytest.mark.vllm
def test_two_agents_one_of_them_thinking_within_a_budget_on_vllm(tmp_path, tiny_model, vllm):
    model = shutil.copytree(tiny_model, tmp_path / "thinker")
    tokenizer = load_tokenizer(model)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template += "{% if add_generation_prompt %}<think>"
    tokenizer.chat_template += "{% if enable_thinking is false %}</think>{% endif %}{% endif %}"
    tokenizer.save_pretrained(model)
    top = {"engine": "vllm", "vllm": {"command": vllm}}
    with Server() as server:
        config = study(tmp_path, server, 2, 1, top, methods=["vanilla", "reflection"], max_turns=1)
        collab = config["collab"] | {"max_field_chars": 8, "agent": {}}
        del collab["reflection"]
        # Random weights end a reply only when they are told to.
        ending = {"logit_bias": {"1": 1.5}}
        thinker = {"model": str(model), "thinking": 6, "max_tokens": 2000, "extra_body": ending}
        collab["agents"] = {"served": thinker, "hosted": {"url": server.url, "model": MODEL}}
        status, output = snakemake(config=config | {"collab": collab})
        assert status == 0, output
    tables = tmp_path / "results/collab"
    assert list(pd.read_csv(tables / "summary.csv").planned) == [2] * 4
    assert set(pd.read_csv(tables / "agent_comparisons.csv").method) == {
        "all",
        "vanilla",
        "reflection",
    }
    assert read_result(tables)["summary"]["answer"].startswith("Of the agents, ")
    sessions = lines_of(tables / "runs/served/reflection/seed0/sessions.jsonl")
    notes = [one["text"] for own in sessions for one in own["thoughts"] if one["call"] == "Notes"]
    assert notes and all(own["learnt"] for own in sessions)
    assert pd.read_csv(tables / "tokens.csv").groupby("agent").thinking_tokens.sum()["served"] > 0
    collab["agents"]["third"] = collab["agents"]["hosted"] | {"temperature": 0}
    due = [
        run.order["label"]
        for run in runs_of(plan_of(config | {"collab": collab}), "run_sessions")
        if run.due
    ]
    assert due == ["reflection-seed0-third", "vanilla-seed0-third"]


def test_an_agent_inherits_a_key_only_with_its_server():
    base = {"url": "https://one", "model": "m", "api_key_env": "ONE_KEY"}
    agents = Collab(agent=base, agents={"same": "n", "other": {"url": "https://two"}}).agents
    assert [agent.api_key_env for agent in agents.values()] == ["ONE_KEY", None]


@given(st.integers(0, 10**6))
def test_retry_after_is_read_as_seconds_or_a_date(seconds):
    for text in (str(seconds), formatdate(time.time() + seconds, usegmt=True)):
        assert seconds_to_wait({"Retry-After": text}) == pytest.approx(seconds, abs=2)
    assert seconds_to_wait({"Retry-After": "soon"}) is seconds_to_wait({}) is None


@given(st.lists(st.booleans(), max_size=60))
def test_a_throttle_lets_every_request_through_and_never_too_many(refusals):
    async def play():
        throttle, inside = Throttle(8), []

        async def request(refused):
            async with throttle as era:
                inside.append(era)
                assert len(inside) <= int(throttle.limit)
                await asyncio.sleep(0)
                throttle.refused(era) if refused else throttle.answered()
                inside.pop()

        return await asyncio.wait_for(asyncio.gather(*map(request, refusals)), 5)

    assert len(asyncio.run(play())) == len(refusals)
    assert without_key(f"Bearer {KEY}, or ...{KEY[-6:]}", KEY) == "Bearer <key>, or <key>"
