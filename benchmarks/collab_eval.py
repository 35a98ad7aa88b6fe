"""Time the `reflection` method against the original's procedure, on the same calls and lengths.

real_vllm      SmolLM2-135M on vLLM, which writes as many tokens as each scripted reply has
simulated_gpu  no model: four scripted servers with the latency that simulated_gpu.py states
client         the full study against a server that answers at once, as far as its report
"""

import argparse
import asyncio
import json
import os
import random
import re
import tempfile
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter

import harness  # noqa: F401

import collab_original
from scripted_server import MODEL, Script, Server, cast, kind_of, write_study
from simulated_gpu import CHARACTERS_PER_TOKEN, SimulatedGpu, simulated_clock_loop
from snakelm.collab.calls import wanted_models
from snakelm.collab.evaluation import Evaluation
from snakelm.collab.memory import Reflection
from snakelm.collab.session_log import read_sessions
from snakelm.llm.endpoint import RemoteServer
from snakelm.llm.engine import Reply
from snakelm.llm.vllm_engine import VllmEngine
from snakelm.llm.vllm_server import Placement, VllmServer
from snakelm.plan.settings.execution import Execution
from snakelm.runtime.job import Job
from snakelm.runtime.store import read_result
from support import compute, launch, plan_of, prepare, runs_of

MODELS = {"cpu": "HuggingFaceTB/SmolLM2-135M-Instruct", "cuda": "meta-llama/Llama-3.1-8B-Instruct"}


class Workload(Script):
    """Sessions of about eight user turns, as in the original study. It counts what it writes."""

    def __init__(self, agent_sentences):
        super().__init__(agent_sentences, lambda *place: random.Random(str(place)).randint(1, 13))
        self.work = Counter()

    def reply(self, kind, messages):
        text = super().reply(kind, messages)
        self.work.update({kind: 1, "output_tokens": len(text) // CHARACTERS_PER_TOKEN})
        return text


class Replaying:
    """vLLM does the work of each call, and the script gives its text, so both sides talk alike."""

    context = 8192

    def __init__(self, script, server):
        self.script, self.server = script, server

    async def chat(self, messages, sampling, schema=None):
        kind = kind_of({"response_format": {"json_schema": {"schema": schema or {}}}})
        text = self.script.reply(kind, messages)
        length = {"max_tokens": len(text) // CHARACTERS_PER_TOKEN, "ignore_eos": True}
        await self.server.call(
            "/v1/chat/completions", {"model": MODEL, "messages": messages} | length
        )
        return Reply(text, None, False)

    async def cache_counts(self):
        page = (await self.server.request("GET", "/metrics"))[1].decode()
        return Counter(
            {
                name: float(re.search(rf"^vllm:prefix_cache_{name}_total\S* (\S+)", page, re.M)[1])
                for name in ("hits", "queries")
            }
        )


def prepared(folder, url, profiles, sessions, padding, original=False):
    folder.mkdir()
    collab = write_study(folder, profiles, sessions, tags=3, padding=padding) | cast(url)
    collab |= {"methods": "reflection", "n_profiles": profiles, "n_sessions": sessions}
    collab["prompts"] = collab_original.write_prompts(folder) if original else None
    plan = plan_of(
        {"results": str(folder), "device": "cpu", "wandb": {"mode": "disabled"}, "collab": collab}
    )
    return plan, prepare(plan, *runs_of(plan, "run_sessions"))


async def sessions_per_hour(folder, engine, original, **size):
    job = Job(prepared(folder, "http://127.0.0.1/unused", original=original, **size)[1])
    evaluation, clock = Evaluation(job), asyncio.get_running_loop().time
    engines, started = dict.fromkeys(wanted_models(job, evaluation._run), engine), clock()
    if original:
        await collab_original.play(evaluation, engines)
    else:
        await evaluation.play(engines, lambda _: Reflection(evaluation._run))
    hours, summary = (clock() - started) / 3600, evaluation.finish()
    assert not summary["failed"], summary
    return summary["completed"] / hours


def compared(ours, original):
    assert ours["work"] == original["work"], (ours, original)
    ratio = ours["sessions_per_hour"] / original["sessions_per_hour"]
    return {"ours": ours, "original": original, "ratio": ratio}


async def real_vllm(scratch, device, profiles):
    from huggingface_hub import snapshot_download

    async def side(original):
        await server.call("/reset_prefix_cache")
        engine = Replaying(Workload(agent_sentences=1), server)
        before = await engine.cache_counts()
        size = {"profiles": profiles, "sessions": 2, "padding": 3}
        speed = await sessions_per_hour(scratch / f"real{original}", engine, original, **size)
        counts = await engine.cache_counts() - before
        cached = counts["hits"] / counts["queries"]
        return {"sessions_per_hour": speed, "cached_share": cached, "work": engine.script.work}

    # Room for every conversation, as a GPU has. The CPU build reads this, in GB.
    os.environ["VLLM_CPU_KVCACHE_SPACE"] = "10"
    model = Path(snapshot_download(MODELS[device], allow_patterns=["*.json", "*.safetensors"]))
    placement = Placement(MODEL, model, 4096, ("0",) * (device == "cuda"), 0.9, True)
    server = VllmServer(placement, Execution(), scratch / "log")
    try:
        await server.start()
        return compared(await side(original=False), await side(original=True))
    finally:
        await server.stop()


async def simulated_gpu(scratch):
    async def side(original):
        script, replicas = Workload(agent_sentences=20), []
        gpus = [SimulatedGpu(script) for _ in range(4)]
        async with AsyncExitStack() as running:
            for gpu in gpus:
                await gpu.start()
                replicas.append(RemoteServer(MODEL, gpu.url, None, Execution()))
                running.push_async_callback(gpu.stop)
                running.push_async_callback(replicas[-1].stop)
                await replicas[-1].start()
            folder, engine = scratch / f"simulated{original}", VllmEngine(replicas, 12_000)
            size = {"profiles": 200, "sessions": 4, "padding": 20}
            speed = await sessions_per_hour(folder, engine, original, **size)
        cached = sum(gpu.hits for gpu in gpus) / sum(gpu.queries for gpu in gpus)
        return {"sessions_per_hour": speed, "cached_share": cached, "work": script.work}

    return compared(await side(original=False), await side(original=True))


def client(scratch, sessions):
    with Server(Workload(agent_sentences=20), record=False, context=12_000) as server:
        plan, folder = prepared(scratch / "client", server.url, 200, sessions, padding=20)
        assert launch(folder).wait() == 0
        started = perf_counter()
        compute(plan, plan.tables["report"])
        after = perf_counter() - started
    result, calls = read_result(folder), sum(one.calls for one in read_sessions(folder))
    (used,) = result["attempts"]
    return result["summary"] | {
        "calls": calls,
        "seconds": used["seconds"],
        "grading_to_report_seconds": after,
        "report_mb": (scratch / "client/report.html").stat().st_size / 1e6,
        "peak_mb": used["peak_memory_mb"],
        "cpu_ms_per_call": 1000 * used["cpu_seconds"] / calls,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", choices=MODELS, default="cpu")
    parser.add_argument("--only", action="append", choices=("real_vllm", "simulated_gpu", "client"))
    parser.add_argument("--profiles", type=int, help="of real_vllm; default 60, and 200 on a GPU")
    parser.add_argument("--sessions", type=int, default=90, help="per profile, of client")
    arguments = parser.parse_args()
    profiles = arguments.profiles or (200 if arguments.device == "cuda" else 60)
    with (
        tempfile.TemporaryDirectory() as name,
        asyncio.Runner(loop_factory=simulated_clock_loop) as simulated,
    ):
        parts = {
            "client": lambda: client(Path(name), arguments.sessions),
            "simulated_gpu": lambda: simulated.run(simulated_gpu(Path(name))),
            "real_vllm": lambda: asyncio.run(real_vllm(Path(name), arguments.device, profiles)),
        }
        figures = {part: parts[part]() for part in arguments.only or parts}
    ratios = {part: own.pop("ratio") for part, own in figures.items() if "ratio" in own}
    print(json.dumps({"ratios": ratios} | figures))


if __name__ == "__main__":
    main()
