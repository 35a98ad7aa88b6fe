import os
import shutil
import subprocess

import pytest
from hypothesis import settings

from support import SHARED

# Two test workers share two cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# vLLM then has two processes that import it, not three.
os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def lacking(reason):
    if os.environ.get("SNAKELM_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        lacking(f"no shared data in {SHARED}; set SNAKELM_SHARED")
    return SHARED


def program(name):
    return shutil.which(name) or lacking(f"no {name} on PATH")


@pytest.fixture(scope="session")
def vllm():
    return program("vllm")


@pytest.fixture(scope="session")
def dot():
    return program("dot")


@pytest.fixture(scope="session")
def chromium():
    return program("chromium")


@pytest.fixture(scope="session")
def sandbox():
    from snakelm.collab.grading.sandbox import require_sandbox
    from snakelm.collab.settings import Sandbox
    from snakelm.errors import SnakelmError

    limits = Sandbox(seconds=60)
    try:
        require_sandbox(limits)
    except SnakelmError as error:
        lacking(str(error))
    return limits


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """The environment of a shell on a throw-away cluster."""
    tool = program("local-slurm")
    if os.geteuid() or not shutil.which("slurmctld", path="/usr/sbin"):
        lacking("local-slurm needs root and SLURM's packages")
    folder = tmp_path_factory.mktemp("slurm")
    subprocess.run([tool, "up", folder], check=True, stdout=subprocess.DEVNULL)
    yield os.environ | {
        "SLURM_CONF": f"{folder}/run/slurm.conf",
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
    }
    subprocess.run([tool, "down", folder], check=True)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from snakelm.llm.tiny_model import write_tiny_model
    from snakelm.webshop.shop.demo import vocabulary

    folder = tmp_path_factory.mktemp("models") / "tiny-lm"
    write_tiny_model(folder, vocabulary())
    return folder


@pytest.fixture(scope="session")
def minilm():
    """A real embedder and a real reranker, as `collab.retrieval`."""
    from huggingface_hub import snapshot_download

    names = {
        "embedder": "sentence-transformers/all-MiniLM-L6-v2",
        "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    }
    files = ["config.json", "tokenizer*", "model.safetensors", "1_Pooling/config.json"]
    try:
        return {role: snapshot_download(name, allow_patterns=files) for role, name in names.items()}
    except Exception as error:
        lacking(f"MiniLM cannot be downloaded: {error}")
