import asyncio
import json
import os
import re
import signal
import threading
import time
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from scripted_server import HIDDEN, Script, Server, cast, kind_of, tags_in, write_study
from snakelm.collab.memory.cards import is_global
from snakelm.collab.memory.retriever import LocalRetriever
from snakelm.collab.memory.user_vector import Projection, UserVector, gate, reward
from snakelm.config import merge
from snakelm.errors import EngineDown, SnakelmError
from snakelm.llm import endpoint
from snakelm.llm.embedded import EmbeddedEngine
from snakelm.llm.engine import Reply
from support import (
    compute,
    launch,
    lines_of,
    plan_of,
    prepare,
    rows_of,
    run_all,
    runs_of,
    snakemake,
    wait_for,
)

REMEMBERING = [
    "contextual",
    "all_memory",
    "reflection",
    "reflection_grpo",
    "rag",
    "rag_vector",
    "mine",
]
OWN_METHOD = """
from snakelm.collab.memory import Memory

class LastRequests(Memory):
    said = ""

    def briefing(self, calls):
        return self.said

    def absorb(self, learnt, transcript):
        self.said += " ".join(m["content"] for m in transcript if m["role"] == "user")
"""


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(endpoint, "RETRY_DELAYS", (0.01,) * len(endpoint.RETRY_DELAYS))


def study(folder, server, profiles=3, sessions=4, top=None, **collab):
    usual = write_study(folder, profiles + 12, sessions + 4) | cast(server.url)
    usual |= {"n_profiles": profiles, "n_sessions": sessions, "methods": ["reflection"]}
    general = {"results": str(folder / "results"), "device": "cpu", "wandb": {"mode": "disabled"}}
    return general | (top or {}) | {"collab": merge(usual, collab)}


def sessions_of(plan):
    return lines_of(Path(runs_of(plan, "run_sessions")[-1].folder, "sessions.jsonl"))


def test_memory_saves_corrections_and_sees_nothing_hidden(
    tmp_path, minilm, tiny_model, monkeypatch
):
    (tmp_path / "mine.py").write_text(OWN_METHOD)
    methods = ["vanilla", "oracle", *REMEMBERING]

    class Trained:
        """The checkpoint's place is taken by the script: random weights write no usable notes."""

        context = 8192

        async def chat(self, messages, sampling, schema):
            server.requests.append(("reflect", messages))
            return Reply(server.script.reply("reflect", messages), None, False)

    loaded = []
    monkeypatch.setattr(EmbeddedEngine, "load", lambda model, *_: loaded.append(model) or Trained())
    with Server() as server:
        own = {"mine": f"{tmp_path}/mine.py:LastRequests"}
        run_all(
            study(
                tmp_path,
                server,
                methods=methods,
                custom_methods=own,
                reflection_checkpoint=str(tiny_model),
                retrieval=minilm | {"injected": 1},
            )
        )
    assert loaded == [tiny_model]
    tables = tmp_path / "results/collab"
    effort = {row["method"]: float(row["user_effort"]) for row in rows_of(tables / "methods.csv")}
    last = {
        row["method"]: float(row["user_effort"])
        for row in rows_of(tables / "sessions.csv")
        if row["index"] == "3"
    }
    assert (effort["vanilla"], effort["oracle"]) == (2, 0)
    for method in methods[2:]:
        assert last[method] < last["vanilla"] and effort[method] > effort["oracle"], method
    assert {row["success"] for row in rows_of(tables / "summary.csv")} == {"1"}
    assert all(
        float(row["p_holm"]) >= float(row["p"]) for row in rows_of(tables / "comparisons.csv")
    )
    assert rows_of(tables / "user_vectors.csv")[0]["method"] == "rag_vector"
    for kind, messages in server.requests:
        text = json.dumps(messages)
        assert len({tag.rpartition("-")[2] for tag in tags_in(text)}) <= 1
        if kind not in ("user", "extraction"):
            assert HIDDEN not in text and "7000" not in text and "Persona" not in text


def test_selection_and_reflection_continue_the_agents_own_prompt(tmp_path):
    with Server(Script(patience=lambda *_: 99)) as server:
        run_all(study(tmp_path, server, profiles=1, sessions=2, max_turns=3))
    *_, select, agent, reflect = (
        messages for kind, messages in server.requests if kind not in ("user", "extraction")
    )
    assert select[:-1] == agent[:-1] == reflect[: len(agent) - 1]
    assert [message["role"] for message in reflect[1:]] == ["user", "assistant"] * 3 + ["user"]


def test_every_session_is_accounted_for_through_faults_and_a_restart(tmp_path):
    limits = {"request_minutes": 0.01, "max_failure_rate": 0.6}
    with Server(faults=0.1) as server:

        def restart():
            wait_for(lambda: len(server.requests) > 100)
            server.__exit__()
            time.sleep(1)
            server.__enter__()

        restarting = threading.Thread(target=restart)
        restarting.start()
        plan = run_all(study(tmp_path, server, profiles=12, sessions=6, top=limits))
        restarting.join()
    sessions = sessions_of(plan)
    assert [(s["profile"], s["index"]) for s in sessions] == [
        (str(p), n) for p in range(12) for n in range(6)
    ]
    failed = [session["error"] for session in sessions if session["status"] == "failed"]
    # Only an overflow with nothing left to drop is beyond a retry.
    assert failed and all("maximum context length" in error for error in failed)
    (row,) = rows_of(tmp_path / "results/collab/summary.csv")
    assert [int(row[name]) for name in ("planned", "completed", "failed")] == [
        72,
        72 - len(failed),
        len(failed),
    ]
    assert float(row["success"]) == 1 > float(row["success_counting_failures"])


def test_fifteen_long_turns_fit_8192_tokens_and_keep_the_first_message(tmp_path):
    with Server(Script(agent_sentences=40, patience=lambda *_: 99)) as server:
        plan = run_all(study(tmp_path, server, profiles=1, sessions=2))
    for session in sessions_of(plan):
        assert (session["status"], len(session["messages"]), session["terminated"]) == (
            "completed",
            31,
            False,
        )
        assert {"agent", "UserTurn", "Notes"} <= {trim["call"] for trim in session["trims"]}
    talks = [
        messages
        for kind, messages in server.requests
        if kind != "extraction" and (kind != "user" or len(messages) > 2)
    ]
    assert all("FIRST" in json.dumps(messages) for messages in talks)


def test_too_many_failures_stop_the_run_and_the_key_is_written_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "sesame-123")
    with Server(faults=0.9, key="sesame-123") as server:
        config = study(
            tmp_path,
            server,
            top={"request_minutes": 0.002},
            **cast(server.url, api_key_env="TEST_KEY"),
        )
        with pytest.raises(SnakelmError, match="past max_failure_rate"):
            run_all(config)
        server.key = "another"
        with pytest.raises(EngineDown, match="HTTP 401"):
            run_all(config)
        server.key, server.faults = "sesame-123", 0
        assert {
            session["status"] for session in sessions_of(run_all(config | {"request_minutes": 1}))
        } == {"completed"}
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and b"sesame" in file.read_bytes()
    ]


class Faulty(Server):
    """The agent's replies take each of `kinds` in turn."""

    def __init__(self, kinds):
        super().__init__()
        self.kinds = cycle(kinds)

    def choice(self, request, text):
        kind = next(self.kinds) if kind_of(request) == "agent" else "thinking"
        content = {"null": None, "empty": " ", "only thinking": f"<think>{HIDDEN}</think>"}
        content |= {
            "thinking": f"<think>{HIDDEN}</think>\n{text}",
            "opened": f"{HIDDEN}</think>{text}",
        }
        message = {"content": content.get(kind, "STUMP"), "reasoning": HIDDEN}
        return {"message": message, "finish_reason": "length" if kind == "cut" else "stop"}


def test_bad_replies_are_counted_and_thinking_reaches_nobody(tmp_path):
    kinds = ["null", "cut", "thinking", "empty", "only thinking", "opened"]
    with Faulty(kinds) as server:
        plan = run_all(study(tmp_path, server, profiles=1, sessions=2, select_notes=False))
    said = [m["content"] for s in sessions_of(plan) for m in s["messages"]]
    assert all(said) and not re.search(
        f"{HIDDEN}|STUMP|think>", json.dumps([said, server.requests])
    )
    (row,) = rows_of(tmp_path / "results/collab/summary.csv")
    counts = [row[f"{kind}_replies"] for kind in ("null", "cut_off", "empty")]
    assert (row["success"], counts) == ("1", ["2", "2", "4"])
    assert "null replies: 2" in (tmp_path / "results/report.html").read_text()


@pytest.mark.parametrize("kind", ["null", "empty", "cut"])
def test_a_run_of_bad_replies_fails(tmp_path, kind):
    with Faulty([kind]) as server, pytest.raises(SnakelmError, match=f"agent's reply was {kind}"):
        run_all(study(tmp_path, server))


def test_a_key_with_a_line_break_is_refused_in_words(tmp_path):
    config = study(tmp_path, SimpleNamespace(url="http://localhost:1"))
    config["collab"]["judge"]["api_key_env"] = "TEST_KEY"
    status, output = snakemake(config=config, env=os.environ | {"TEST_KEY": "ses\name"})
    assert status == 1 and "TEST_KEY holds a line break" in output and "Traceback" not in output


class Slow(Server):
    async def think(self, request, text):
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGURG])
def test_a_killed_run_repeats_no_finished_session_and_ends_the_same(tmp_path, stop):
    with Slow() as server:
        config = study(tmp_path, server, profiles=2, sessions=25)
        expected = sessions_of(run_all(config | {"results": str(tmp_path / "whole")}))
        plan = plan_of(config)
        (run,) = runs_of(plan, "run_sessions")
        server.requests.clear()
        job = launch(prepare(plan, run))
        wait_for(lambda: len(server.requests) > 40)
        job.send_signal(stop)
        assert job.wait() != 0
        stored = len(sessions_of(plan))
        server.requests.clear()
        compute(plan, run)
    assert 0 < stored < 50
    assert sum(kind == "reflect" for kind, _ in server.requests) == 50 - stored
    assert sessions_of(plan) == expected


def test_reflection_training_raises_the_held_out_reward_over_sft(tmp_path, tiny_model):
    sft = {"epochs": 6, "batch_size": 4, "learning_rate": 3e-3}
    grpo = {"steps": 12, "groups": 2, "learning_rate": 1e-3, "max_reply_tokens": 24}
    training = {"n_profiles": 6, "n_sessions": 2, "held_out": 0.3, "sft": sft, "grpo": grpo}
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/reflect.txt").write_text("Notes?")
    with Server(Script(agent_sentences=0)) as server:
        config = study(
            tmp_path,
            server,
            methods=["reflection_grpo"],
            training=training,
            prompts=str(tmp_path / "prompts"),
        )
        config["collab"]["reflection"] = {"model": str(tiny_model)}
        plan = plan_of(config)
        (run,) = runs_of(plan, "reinforce_reflector")
        summary = compute(plan, run)
    print(summary)
    assert summary["held_out_reward"] > summary["held_out_reward_start"] + 0.5
    evaluation, taught = (
        lines_of(sample.folder / "sample/problems.jsonl")
        + lines_of(sample.folder / "sample/profiles.jsonl")
        for sample in runs_of(plan, "draw_sample")
    )
    assert not {row["id"] for row in evaluation} & {row["id"] for row in taught}
    assert (
        str(runs_of(plan, "run_sessions")[0].inputs["model:trained-reflector"])
        == run.order["outputs"]["model"]
    )


def test_the_user_vector_example():
    vector = UserVector(np.zeros(2), np.zeros(2))
    vector.update(np.eye(2), np.array([0.5, 0.5]), [0], -1, gate(-1, closeness=0.6))
    assert [*vector.long, *vector.short, vector.baseline] == pytest.approx(
        [-0.001, 0.001, -0.005, 0.005, -0.05]
    )


def test_keywords_match_whole_words():
    assert [
        reward(text, 0.25) for text in ("I know the notation now", "No, that is wrong", "Thanks")
    ] == [0, -1, 0.5]
    assert (reward("Thanks", 0.4), reward("Wrong", 0.1)) == (1, -0.5)
    assert (
        is_global("in any reply")
        and not is_global("there are many steps")
        and not is_global("python code")
    )


def test_the_projection_pads_a_low_rank_with_zeros():
    points = np.random.default_rng(0).normal(size=(4, 9))
    projected = Projection.fit(points, 6)(points)
    assert not projected[:, 3:].any()
    assert projected @ projected.T == pytest.approx(
        (points - points.mean(0)) @ (points - points.mean(0)).T
    )


def test_real_retrieval_models_put_the_fitting_note_first(minilm, tiny_model):
    notes = ["When talking about food: be brief.", "When writing Python code: add type hints."]
    folders, query = [Path(minilm["embedder"]), Path(minilm["reranker"])], "Write a Python function"
    retriever = LocalRetriever(*folders, "", torch.device("cpu"))
    asked, *embedded = asyncio.run(retriever.embed([query, *notes]))
    assert (
        np.argmax(embedded @ asked) == np.argmax(asyncio.run(retriever.rerank(query, notes))) == 1
    )
    in_words = LocalRetriever(folders[0], tiny_model, "$query $note", torch.device("cpu"))
    together, alone = (asyncio.run(in_words.rerank(query, some)) for some in (notes, notes[:1]))
    assert together[0] == pytest.approx(alone[0], abs=1e-4) and max(together) < 0
