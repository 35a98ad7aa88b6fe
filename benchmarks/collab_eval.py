"""Time the `reflection` method against the original's procedure, on the same calls and lengths.

real_vllm      SmolLM2-135M on vLLM, which writes as many tokens as each scripted reply has;
               on a GPU, Llama-3.1-8B's shape with random weights
simulated_gpu  no model: four scripted servers with the latency that simulated_gpu.py states
client         the full study against a server that answers at once, as far as its report
"""

import argparse
import asyncio
import json
import os
import random
import re
import sys
import tempfile
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter

import harness  # noqa: F401

import collab_original
from scripted_server import FILLER, MODEL, TAGS, Script, Server, cast, kind_of, write_study
from simulated_gpu import CHARACTERS_PER_TOKEN, SimulatedGpu, simulated_clock_loop
from snakelm.collab.memory import Reflection
from snakelm.collab.sessions.calls import wanted_models
from snakelm.collab.sessions.evaluation import Evaluation
from snakelm.collab.sessions.session_log import read_sessions
from snakelm.llm.endpoint import RemoteServer
from snakelm.llm.engine import Reply
from snakelm.llm.vllm_engine import VllmEngine
from snakelm.llm.vllm_server import Placement, VllmServer
from snakelm.runtime.execution import Execution
from snakelm.runtime.job import Job
from snakelm.runtime.paths import PROMPTS
from snakelm.runtime.store import read_result
from support import compute, launch, plan_of, prepare, runs_of

CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "architectures": ["LlamaForCausalLM"],
}
# The original plays ten profiles at a time however many there are, so a few batches give its speed.
ORIGINAL_PROFILES = 20
COUNTERS = {
    "hits": "prefix_cache_hits_total",
    "queries": "prefix_cache_queries_total",
    "steps": "iteration_tokens_total_count",
}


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

    async def counts(self):
        page = (await self.server.request("GET", "/metrics"))[1].decode()
        return Counter(
            {
                name: float(re.search(rf"^vllm:{counter}\S* (\S+)", page, re.M)[1])
                for name, counter in COUNTERS.items()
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


def model_folder(scratch, device):
    if device == "cpu":
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(CPU_MODEL, allow_patterns=["*.json", "*.safetensors"]))
    from transformers import LlamaConfig

    from snakelm.llm.tiny_model import write_tiny_model

    texts = [file.read_text() for file in (PROMPTS / "collab").iterdir()]
    write_tiny_model(scratch / "model", [*texts, FILLER, *TAGS], vocab_size=4096)
    LlamaConfig(**LLAMA_8B).save_pretrained(scratch / "model")
    return scratch / "model"


async def real_vllm(scratch, device, profiles):
    async def side(original, profiles):
        await server.call("/reset_prefix_cache")
        engine = Replaying(Workload(agent_sentences=1), server)
        before = await engine.counts()
        size = {"profiles": profiles, "sessions": 2, "padding": 3}
        speed = await sessions_per_hour(
            Path(tempfile.mkdtemp(dir=scratch), "run"), engine, original, **size
        )
        counts = await engine.counts() - before
        cached = counts["hits"] / counts["queries"]
        figures = {"sessions_per_hour": speed, "cached_share": cached, "work": engine.script.work}
        seconds = 2 * profiles / speed * 3600
        figures["output_tokens_per_second"] = engine.script.work["output_tokens"] / seconds
        # With the output tokens, these are what any machine's time is made of.
        figures |= {"steps": counts["steps"], "tokens_read": counts["queries"] - counts["hits"]}
        print("original" if original else "ours", profiles, figures, file=sys.stderr)
        return figures

    # Room for every conversation, as a GPU has. The CPU build reads this, in GB.
    os.environ["VLLM_CPU_KVCACHE_SPACE"] = "10"
    model = model_folder(scratch, device)
    placement = Placement(MODEL, model, 4096, ("0",) * (device == "cuda"), 0.9, True)
    random_weights = ["--load-format", "dummy"] * (device == "cuda")
    server = VllmServer(placement, Execution(vllm={"arguments": random_weights}), scratch / "log")
    try:
        await server.start()
        few = min(profiles, ORIGINAL_PROFILES)
        figures = compared(await side(False, few), await side(True, few))
        if profiles > few:
            ours, rate = await side(False, profiles), "output_tokens_per_second"
            figures[f"with_{few}_profiles"] = {key: figures[key] for key in ("ours", "ratio")}
            figures |= {"ours": ours, "ratio": ours[rate] / figures["original"][rate]}
        return figures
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
        compute(plan, *runs_of(plan, "write_report"))
        after = perf_counter() - started
    result, calls = (
        read_result(folder),
        sum(one.calls for one in read_sessions(folder / "sessions.jsonl")),
    )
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
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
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
