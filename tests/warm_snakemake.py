"""Run Snakemake in a fork of a process that has imported it, which is most of a dry run."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from snakelm.runtime.paths import LIBRARY, PROJECT, searching_first


@cache
def _parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    parent = subprocess.Popen([sys.executable, __file__], env=searching_first(LIBRARY), **pipes)
    atexit.register(parent.communicate)
    return parent


def run(command, env=None, cwd=None, **_):
    """Like `subprocess.run` of `python -m snakemake ...`, with both outputs as `stdout`."""
    with tempfile.NamedTemporaryFile("r") as output:
        request = command[3:], dict(env or os.environ), str(cwd or Path.cwd()), output.name
        print(json.dumps(request), file=_parent().stdin, flush=True)
        status = int(_parent().stdout.readline())
        return subprocess.CompletedProcess(command, status, output.read(), "")


def serve():
    """Returns in each fork, as the command that was asked for."""
    for line in sys.stdin:
        arguments, environment, folder, output = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        file = os.open(output, os.O_WRONLY | os.O_APPEND)
        for number, target in enumerate([os.open(os.devnull, os.O_RDONLY), file, file]):
            os.dup2(target, number)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        if Path.cwd() != PROJECT and Path("workflow/lib").exists():
            # A project has its own copy of the package.
            for name in [name for name in sys.modules if name.startswith("snakelm")]:
                del sys.modules[name]
        sys.argv[1:] = arguments
        return
    sys.exit()


if __name__ == "__main__":
    import snakemake.api
    import snakemake.cli
    import snakemake.workflow

    import snakelm.preflight.checks  # noqa: F401
    from snakelm.config import load_settings

    load_settings({}, from_file=False)
    snakemake.cli.get_argument_parser()
    serve()
    snakemake.cli.main()
