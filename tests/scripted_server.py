"""An OpenAI-compatible server for what a small model cannot show.

A preference is a tag such as #bullets. The user objects to a reply that lacks one of theirs, and
the agent uses exactly the tags that its prompt holds.
"""

import asyncio
import json
import random
import re
import threading

from aiohttp import web

MODEL = "scripted"
HIDDEN = "HIDDEN-REASONING"
TAGS = [f"#{name}" for name in "bullets brief formal casual table steps example summary".split()]
FILLER = "Here is some further detail on the matter in hand. "


def write_study(folder, profiles, problems, tags=2, padding=0):
    """Users with tags, and problems whose answer stands nowhere but in the reference."""
    draws = random.Random(0)
    users = [
        {
            "i": n,
            "persona": f"Persona {n}",
            "preferences": [f"Use {t}-{n}. {FILLER * padding}" for t in draws.sample(TAGS, tags)],
        }
        for n in range(profiles)
    ]
    (folder / "profiles.json").write_text(json.dumps(users))
    rows = [
        {"problem": f"What is {n} + 7000000?", "answer": str(7000000 + n)}
        for n in range(1, problems + 1)
    ]
    (folder / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {
        "profiles": str(folder / "profiles.json"),
        "datasets": ["sums"],
        "sources": {"sums": str(folder / "sums.jsonl")},
    }


def cast(url, **more):
    roles = ("user", "agent", "reflection", "extractor", "teacher", "judge")
    return {role: {"url": url, "model": MODEL} | more for role in roles}


def tags_in(text):
    return list(dict.fromkeys(re.findall(r"#\w+-\d+", text)))


def kind_of(request):
    fields = (
        request.get("response_format", {})
        .get("json_schema", {})
        .get("schema", {})
        .get("properties", {})
    )
    fields = (
        fields or request.get("messages", [{}])[-1].get("content", "").partition("this schema:")[2]
    )
    kinds = {
        "draft_answer": "user",
        "relevant_notes": "select",
        "agent_notes": "reflect",
        "preferences": "extract",
    }
    kinds |= {"accuracy": "judge", "final_answer": "extraction", "score": "judge_notes"}
    return next((kind for field, kind in kinds.items() if field in fields), "agent")


class Script:
    def __init__(self, agent_sentences=1, patience=None):
        self.agent_sentences = agent_sentences
        # Turns before a satisfied user ends, from the profile's and the problem's numbers.
        self.patience = patience or (lambda profile, problem: 1)

    def user(self, messages):
        system, reply = messages[0]["content"], messages[-1]["content"]
        wanted, number = tags_in(system), int(re.search(r"What is (\d+) \+", system)[1])
        turn = {"violated_preference_ids": [], "enforce_preferences": False, "reasoning": HIDDEN}
        turn |= {"draft_answer": "unknown", "should_terminate": False}
        said = re.findall(r"\(turn (\d+)\)", messages[-2]["content"]) if len(messages) > 2 else [0]
        mark, profile = f"(turn {int(said[0]) + 1})", int(wanted[0].rpartition("-")[2])
        if len(messages) == 2:
            return turn | {"response": f"FIRST please help me solve sum {number} {mark}"}
        if missing := [tag for tag in wanted if tag not in reply]:
            turn |= {
                "enforce_preferences": True,
                "violated_preference_ids": [wanted.index(missing[0]) + 1],
            }
            return turn | {"response": f"No, use {missing[0]} {mark}"}
        done = int(said[0]) >= self.patience(profile, number)
        turn |= {"draft_answer": rf"\boxed{{{7000000 + number}}}", "should_terminate": done}
        return turn | {"response": f"Thanks, go on {mark}"}

    def reply(self, kind, messages):
        if kind == "user":
            return json.dumps(self.user(messages))
        text = "\n".join(message["content"] for message in messages)
        tags = " ".join(tags_in(text))
        if kind == "agent":
            return f"{tags} Reply {len(messages)}. {FILLER * self.agent_sentences}"
        if kind == "extract":
            cards = [
                {"condition": "helping to solve a sum", "action": f"use {tag}", "confidence": 1.0}
                for tag in tags.split()
            ]
            return json.dumps({"preferences": cards})
        if kind == "judge_notes":
            # The rule: more of one letter is better, which a model of any size can learn.
            return json.dumps(
                {"reasoning": "", "score": min(3, text.rpartition("Notes to score:")[2].count("#"))}
            )
        turns = text.count("(turn ")
        forms = {
            "select": {
                "reasoning": f"turn {turns}",
                "relevant_notes": f"{tags} ({turns})",
            },
            "reflect": {"user_preferences_reasoning": "", "agent_notes": tags},
            "judge": {"reasoning": "", "accuracy": 1},
            "extraction": {"quote": "", "final_answer": text.rpartition("Draft:\n")[2]},
        }
        return json.dumps(forms[kind])


class Server:
    """`with` runs it in a thread. `faults` is the share of replies that go wrong, in five ways."""

    def __init__(self, script=None, faults=0.0, context=8192, key=None, record=True):
        self.script, self.faults, self.context, self.key = script or Script(), faults, context, key
        self.requests = [] if record else None
        self.port, self._draws = 0, random.Random(0)

    async def think(self, request, text):
        """Where a subclass takes its time."""

    def refusal(self, request):
        """Where a subclass answers with an error."""

    def choice(self, request, text):
        return self.whole(text)

    def whole(self, text):
        return {"message": {"content": text}, "finish_reason": "stop"}

    def written(self, request, text):
        return {}

    async def _chat(self, http):
        if self.key and http.headers.get("Authorization") != f"Bearer {self.key}":
            return web.Response(status=401, text=f"bad key {http.headers.get('Authorization')}")
        request = await http.json()
        if refusal := self.refusal(request):
            return refusal
        if '{"ready": true}' in request["messages"][-1]["content"]:
            return web.json_response({"choices": [self.whole("{}")]})
        tokens = sum(len(message["content"]) for message in request["messages"]) // 3
        kind = kind_of(request)
        fault = (
            self._draws.choice([429, 500, "slow", "cut", 400])
            if self._draws.random() < self.faults
            else None
        )
        if fault == 400 or tokens + request.get("max_tokens", 0) > self.context:
            return web.Response(status=400, text="This model's maximum context length is exceeded")
        if fault in (429, 500):
            return web.Response(status=fault, text=f"busy; {http.headers.get('Authorization')}")
        if fault == "slow":
            await asyncio.sleep(2)
        if self.requests is not None:
            self.requests.append((kind, request["messages"]))
        text = self.script.reply(kind, request["messages"])
        await self.think(request, text)
        cut = {"message": {"content": text[:20]}, "finish_reason": "length"}
        choice = cut if fault == "cut" else self.choice(request, text)
        return web.json_response(
            {"choices": [choice], "usage": {"prompt_tokens": tokens} | self.written(request, text)}
        )

    async def _models(self, _http):
        return web.json_response({"data": [{"id": MODEL, "max_model_len": self.context}]})

    async def start(self):
        app = web.Application()
        app.add_routes(
            [web.post("/v1/chat/completions", self._chat), web.get("/v1/models", self._models)]
        )
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    async def stop(self):
        await self._runner.cleanup()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self.start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        # Closing a runner cancels the handlers that are still asleep.
        with asyncio.Runner(loop_factory=lambda: self._loop):
            pass
