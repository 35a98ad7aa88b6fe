"""Lay out a project, and look after its stored runs. Runs themselves are started by snakemake."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from snakelm.errors import SnakelmError
from snakelm.preflight.jobs import Graph, read_graph
from snakelm.runtime.inventory import stored_runs
from snakelm.runtime.paths import DEFAULT_CONFIG, LIBRARY, PROJECT, searching_first
from snakelm.runtime.store import RESULT, needs_upgrade, publish, require_current_format
from snakelm.upkeep.keep import keep_runs
from snakelm.upkeep.prune import prune, status, undisturbed
from snakelm.upkeep.reach import runs_of
from snakelm.upkeep.upgrade import upgrade

PROJECT_FILES = ("Snakefile", "config", "profiles", "workflow/rules", "workflow/scripts")


def init(folder: Path) -> None:
    """The project gets its own copy of the code, so an upgrade cannot make its results stale."""
    # A wheel holds these files beside the package; a checkout, above it.
    source = (
        LIBRARY / "snakelm-project"
        if (LIBRARY / "snakelm-project" / "Snakefile").exists()
        else PROJECT
    )
    copies = {folder / name: source / name for name in PROJECT_FILES}
    copies[folder / "workflow/lib/snakelm"] = LIBRARY / "snakelm"
    if taken := [str(target) for target in copies if target.exists()]:
        raise SnakelmError(f"Nothing was written, because these exist: {', '.join(taken)}")
    folder.mkdir(parents=True, exist_ok=True)
    for target, original in copies.items():
        if original.is_dir():
            shutil.copytree(original, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(original, target)
    print(f"In {folder}, try: snakemake --configfile config/demo.yaml")


def bigcodebench(folder: Path) -> None:
    """Its tasks were written for Python 3.10, and for libraries that 3.14 cannot run."""
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "bin/python"
    libraries = DEFAULT_CONFIG.with_name("bigcodebench-libraries.txt")
    for command in (
        ["venv", "--no-project", "--allow-existing", "--python", "3.10", str(folder)],
        ["pip", "install", "--compile-bytecode", "--python", str(python), "-r", str(libraries)],
    ):
        if subprocess.call([*uv, *command]):
            raise SnakelmError(f"{folder} is not complete; uv's message is above.")
    print(f"Done. The config needs: collab: {{sandbox: {{python: {python}}}}}")


def _configs(arguments: argparse.Namespace, *more: str) -> list[list[str]]:
    """Snakemake's arguments for each config."""
    shared = ["--profile", arguments.profile] if arguments.profile else []
    shared += ["--config", *keys] if (keys := [*arguments.config, *more]) else []
    files = arguments.configfile or [[]]
    return [[*["--configfile"] * bool(own), *map(str, own), *shared] for own in files]


def _graphs(arguments: argparse.Namespace) -> list[Graph]:
    graphs = list(map(read_graph, _configs(arguments)))
    if len({Path(graph.results).resolve() for graph in graphs}) > 1:
        raise SnakelmError("These configs have different `results` folders; give one at a time.")
    return graphs


def _upgrade(graph: Graph, config: list[str], reason: str) -> None:
    print(f"{upgrade(Path(graph.results), reason)} runs are upgraded.")
    for run in stored_runs(graph.results):
        if run.spec["settings"].get("grpo", {}).get("groups", 1) > 1:
            print(
                f"warning: 0.1.0 trained {run.name} on one prompt a step, not on `groups`. "
                "It is kept; `snakemake -R reinforce_reflector` trains it properly."
            )
    # So that no GPU job is submitted only to fetch a finished run from the store.
    jobs = read_graph(config).jobs
    for job, folder in list(runs_of(jobs)):
        if job.due and folder and (folder / RESULT).exists():
            publish(folder, job.order)


def keep(arguments: argparse.Namespace) -> None:
    graphs, config = _graphs(arguments), _configs(arguments)[0]
    known = sorted({job.order["stage"] for job in graphs[0].jobs if job.order["stored"]})
    for stage in set(arguments.stages) - set(known):
        raise SnakelmError(f"unknown stage {stage}; allowed: {', '.join(known)}")
    if not needs_upgrade(graphs[0].results):
        kept = keep_runs(graphs[0], arguments.stages or known, arguments.reason)
        lines = [f"{stage}: {count} runs kept" for stage, count in kept.items()]
        print("\n".join(lines) or "No stage's code has changed.")
        return
    with undisturbed(graphs):
        _upgrade(graphs[0], config, arguments.reason)


def inspect(arguments: argparse.Namespace) -> None:
    graphs = _graphs(arguments)
    require_current_format(graphs[0].results)
    if arguments.command == "status":
        return status(graphs)
    # Under `device: auto`, runs may have been made on either kind of device.
    for device in ("cuda", "cpu") if any(graph.device == "auto" for graph in graphs) else ():
        graphs += map(read_graph, _configs(arguments, f"device={device}"))
    return prune(graphs)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="snakelm", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("init", help="lay out a project").add_argument("folder", type=Path)
    commands.add_parser(
        "bigcodebench", help="make the environment that BigCodeBench's tests run in"
    ).add_argument("folder", type=Path, nargs="?", default=Path(".venv-bigcodebench"))
    for name, purpose in (
        ("status", "show each run's state, size, progress and latest metric"),
        ("prune", "remove the stored runs that no given config reaches, after asking"),
        ("keep", "keep stored results after a code change that cannot alter them"),
    ):
        command = commands.add_parser(name, help=purpose, description=purpose)
        files: Any = {"dest": "configfile", "action": "append", "type": os.path.abspath}
        command.add_argument(
            "--configfile", nargs=1, help="may be repeated, for several configs", **files
        )
        command.add_argument("--configfiles", nargs="+", help="laid over one another", **files)
        command.add_argument("--config", "-C", nargs="+", default=[], metavar="KEY=VALUE")
        command.add_argument("--profile", type=os.path.abspath)
        command.add_argument("--directory", "-d", default=".")
    command.add_argument("stages", nargs="*", help="default: every stage whose code has changed")
    command.add_argument("--reason", required=True, help="recorded in each kept result")
    return parser.parse_args()


def main() -> None:
    arguments, own_code = _arguments(), Path("workflow/lib").resolve()
    if (
        arguments.command != "init"
        and (own_code / "snakelm/cli.py").exists()
        and own_code != LIBRARY
    ):
        # Digests are those of the project's code, not of the installed package's.
        command = [sys.executable, "-P", "-m", "snakelm.cli", *sys.argv[1:]]
        os.execve(sys.executable, command, searching_first(own_code))
    try:
        if arguments.command == "init":
            return init(arguments.folder)
        if arguments.command == "bigcodebench":
            return bigcodebench(arguments.folder)
        os.chdir(arguments.directory)
        return keep(arguments) if arguments.command == "keep" else inspect(arguments)
    except SnakelmError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
