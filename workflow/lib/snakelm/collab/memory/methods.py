"""From a method's name to a maker of one user's memory."""

import runpy
from collections.abc import Callable

import numpy as np

from snakelm.collab.inputs.rules import all_notes
from snakelm.collab.inputs.sample import Profile
from snakelm.collab.memory import Contextual, Memory, Oracle, Reflection, Teacher
from snakelm.collab.memory.cards import AllMemory, Rag, RagVector, Retriever
from snakelm.collab.memory.user_vector import Projection
from snakelm.collab.settings import SessionsRun
from snakelm.errors import InputError
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.files import atomic, open_text
from snakelm.runtime.job import Job

PLAIN: dict[str, type[Memory]] = {
    "vanilla": Memory,
    "contextual": Contextual,
    "all_memory": AllMemory,
    "reflection": Reflection,
    "reflection_grpo": Reflection,
    "teacher": Teacher,
}
# Their sessions do not depend on one another, so one user's can run at once.
UNORDERED = ("vanilla", "oracle", "teacher")


def _custom(job: Job, name: str) -> type[Memory]:
    found = runpy.run_path(str(job.inputs["method"])).get(name)
    if not (isinstance(found, type) and issubclass(found, Memory)):
        raise InputError(job.inputs["method"], f"has no subclass of Memory named {name}")
    return found


def _retriever(job: Job, run: SessionsRun) -> Retriever:
    # Imported here: no other method waits for torch.
    import torch

    from snakelm.collab.memory.retriever import LocalRetriever
    from snakelm.llm.torch_device import torch_device

    device = torch_device(job.device)
    if job.device == "cuda":
        device = torch.device("cuda", len(visible_gpus()) - 1)
    return LocalRetriever(
        job.inputs["embedder"], job.inputs["reranker"], run.prompts["rerank"], device
    )


async def _projection(job: Job, retriever: Retriever, dimensions: int) -> Projection:
    file = job.folder / "projection.npz"
    if not file.exists():
        notes = all_notes()
        if "corpus" in job.inputs:
            with open_text(job.inputs["corpus"]) as stream:
                notes = list(dict.fromkeys(filter(None, map(str.strip, stream))))
            if len(notes) < 2:
                raise InputError(job.inputs["corpus"], "needs at least two notes, one a line")
        with atomic(file) as scratch:
            np.savez(scratch, **vars(Projection.fit(await retriever.embed(notes), dimensions)))
    with np.load(file) as arrays:
        return Projection(**arrays)


async def memory_maker(job: Job, run: SessionsRun) -> Callable[[Profile], Memory]:
    """Only the oracle is shown the profile."""
    if run.method == "oracle":
        return lambda profile: Oracle(run, profile.numbered())
    if run.ranking is None:
        kind = _custom(job, run.custom_class) if run.custom_class else PLAIN[run.method]
        return lambda _: kind(run)
    retriever = _retriever(job, run)
    if run.method == "rag":
        return lambda _: Rag(run, retriever)
    projection = await _projection(job, retriever, run.ranking.dimensions)
    return lambda _: RagVector(run, retriever, projection)
