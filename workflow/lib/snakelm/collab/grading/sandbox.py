"""Run generated code against its tests inside bubblewrap.

It has no network, none of the caller's environment or files, and limits on time, memory,
processes and what it writes. It shares the kernel, and it shares a process with its tests, so this
guards against accidents and not against a program written to attack either.
"""

import json
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

import psutil

from snakelm.collab.settings import Sandbox
from snakelm.errors import SnakelmError

SYSTEM_FOLDERS = (
    "/usr",
    "/bin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/fonts",
)
SCRATCH_BYTES = 1 << 30
# All that a program can write to. Both are in memory.
SCRATCH_FOLDERS = ("tmp", "dev")
POLL_SECONDS = 0.1
# The report carries a token, because an exit code cannot show that the tests ran.
_RUNNER = """
import json, os, resource, sys, types, unittest
job = json.load(sys.stdin)
report = os.fdopen(os.dup(1), "w")
for stream in (1, 2):
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
for limit, size in job["limits"].items():
    resource.setrlimit(getattr(resource, limit), (size, size))
# Published tests use names that Python 3.12 removed.
for name in ("Equal", "NotEqual", "AlmostEqual", "NotAlmostEqual"):
    setattr(unittest.TestCase, f"assert{name}s", getattr(unittest.TestCase, f"assert{name}"))
module = sys.modules["__test__"] = types.ModuleType("__test__")
module.__file__ = "/tmp/__test__.py"
try:
    exec(compile(job["program"], module.__file__, "exec"), vars(module))
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(module.TestCases).run(result)
    faults = [trace.strip().splitlines()[-1] for _, trace in result.errors + result.failures]
    faults += [] if result.testsRun > len(result.skipped) else ["no test ran"]
except BaseException as error:
    faults = [repr(error)]
print(json.dumps([job["token"], "".join(faults[:1])[:300], not faults]), file=report, flush=True)
os._exit(0)
"""
_PROBE = "import unittest\nclass TestCases(unittest.TestCase):\n    def test(self): pass"


@dataclass(frozen=True)
class Outcome:
    # passed, failed, timeout, or error for a fault of the sandbox itself
    status: str
    reason: str = ""


@cache
def _command(python: str | None) -> list[str]:
    program = Path(python or sys.executable).expanduser().absolute()
    ask = [str(program), "-I", "-c", "import sys; print(sys.prefix); print(sys.base_prefix)"]
    try:
        prefixes = subprocess.run(
            ask, capture_output=True, text=True, check=True
        ).stdout.splitlines()
    except (OSError, subprocess.CalledProcessError):
        advice = "`snakelm bigcodebench` makes an environment for it"
        raise SnakelmError(f"collab.sandbox.python: {program} does not run; {advice}") from None
    command = [
        str(shutil.which("bwrap")),
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
        "--cap-drop",
        "ALL",
    ]
    # No --size: RHEL 9's bubblewrap lacks it, and it would not bound /dev.
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for folder in (*SYSTEM_FOLDERS, *prefixes):
        command += ["--ro-bind-try", folder, folder]
    return [*command, "--remount-ro", "/", "--chdir", "/tmp", str(program), "-I", "-c", _RUNNER]


def _written(process: psutil.Process) -> int:
    """Bytes in the scratch folders as `process` sees them, deleted but open files included."""
    total = 0
    for name in SCRATCH_FOLDERS:
        inside = Path(f"/proc/{process.pid}/root", name)
        with suppress(OSError):
            # Until the sandbox is set up, these are still the host's.
            if not inside.samefile(Path("/", name)):
                total += shutil.disk_usage(inside).used
    return total


def _excess(process: psutil.Process, limits: Sandbox) -> str | None:
    """Watched from outside, because the kernel's own process limit does not bind root."""
    threads = memory = written = 0
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            threads, memory = threads + child.num_threads(), memory + child.memory_info().rss
        written = max(written, _written(child))
    if written > SCRATCH_BYTES:
        return f"wrote more than {SCRATCH_BYTES >> 30} GB"
    if threads > limits.processes:
        return f"used more than {limits.processes} processes"
    return f"used more than {limits.memory_gb:g} GB" if memory > limits.memory_gb * 2**30 else None


def run_tests(program: str, limits: Sandbox) -> Outcome:
    """`program` ends in a unittest class named TestCases."""
    token, deadline = secrets.token_hex(), time.monotonic() + limits.seconds
    memory = int(limits.memory_gb * 2**30)
    bounds = {"RLIMIT_AS": memory, "RLIMIT_FSIZE": SCRATCH_BYTES, "RLIMIT_CORE": 0}
    job = json.dumps({"program": program, "token": token, "limits": bounds})
    environment = {
        "PATH": "/usr/bin:/bin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "MPLBACKEND": "Agg",
        "OMP_NUM_THREADS": "1",
    }
    # Files, not pipes: nothing then blocks, and what the program writes is not held in memory.
    with TemporaryFile() as given, TemporaryFile() as said:
        given.write(job.encode())
        given.seek(0)
        with psutil.Popen(
            _command(limits.python), stdin=given, stdout=said, stderr=said, env=environment
        ) as process:
            while process.poll() is None:
                with suppress(psutil.TimeoutExpired):
                    process.wait(POLL_SECONDS)
                    break
                excess = _excess(process, limits)
                if excess or time.monotonic() > deadline:
                    process.kill()
                    return (
                        Outcome("failed", excess)
                        if excess
                        else Outcome("timeout", f"over {limits.seconds:g} s")
                    )
        said.seek(0)
        output = said.read(4096).decode(errors="replace")
    if output.startswith(f'["{token}"'):
        _, reason, passed = json.loads(output.splitlines()[0])
        return Outcome("passed" if passed else "failed", reason)
    if output.startswith("bwrap:"):
        return Outcome("error", output.strip())
    return Outcome("failed", "the program ended before its tests did")


def require_sandbox(limits: Sandbox) -> None:
    outcome = run_tests(_PROBE, limits) if shutil.which("bwrap") else Outcome("error", "no `bwrap`")
    if outcome.status != "passed":
        raise SnakelmError(
            "collab.datasets: code is graded only in a sandbox, and none works here: "
            f"{outcome.reason}. Install bubblewrap, or leave out the code datasets."
        )
