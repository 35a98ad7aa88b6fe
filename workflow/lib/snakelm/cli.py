"""Lay out a project, and look after its stored runs. Runs themselves are started by snakemake."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from snakelm.errors import SnakelmError
from snakelm.plan.harmless import declare_harmless
from snakelm.plan.paths import DEFAULT_CONFIG, LIBRARY, PROJECT
from snakelm.plan.planner import load_settings, make_plan, read_config
from snakelm.plan.runs import Plan
from snakelm.plan.site import Site
from snakelm.runtime.files import remove
from snakelm.runtime.inventory import Stored, stored_runs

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


def _plans(configfile: Path) -> list[Plan]:
    """Under `device: auto`, runs may have been made on either kind of device."""
    settings = load_settings(read_config(configfile), from_file=True)
    devices = ("cuda", "cpu") if settings.device == "auto" else (settings.device,)
    each = [settings.model_copy(update={"device": device}) for device in devices]
    return [make_plan(own, Site(own, {"runs_per_pack": 1}, inside_job=False)) for own in each]


def _show(runs: list[Stored]) -> None:
    for run in runs:
        name = f"{run.folder.parent.name}/{run.folder.name}"
        notes = filter(None, [run.detail, run.latest_metric])
        print(f"{run.state:<11} {run.size / 1e6:>9,.1f} MB", name, *notes, sep="  ")


def _unreached(plans: list[Plan]) -> list[Stored]:
    reached = {Path(folder).resolve() for plan in plans for folder in plan.runs}
    return [run for run in stored_runs(plans[0].results) if run.folder.resolve() not in reached]


def status(plans: list[Plan]) -> None:
    folders = dict.fromkeys(
        folder
        for plan in plans
        for folder, run in plan.runs.items()
        if run not in plan.tables.values()
    )
    _show([Stored(Path(folder)) for folder in folders])
    if others := [run for run in _unreached(plans) if not run.folder.parent.name.endswith("_pack")]:
        print("\nStored, but not reached by this config (`snakelm prune` removes them):")
        _show(others)


def prune(plans: list[Plan]) -> None:
    # A queued job has a spec and nothing else yet.
    unused = [run for run in _unreached(plans) if run.state not in ("running", "waiting")]
    if not unused:
        print("Nothing to remove.")
        return
    _show(unused)
    size = sum(run.size for run in unused) / 1e9
    print(f"Remove these {len(unused)} runs ({size:.2f} GB) for good? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        print("Nothing was removed.")
        return
    for run in unused:
        # First what marks it finished, in case the removal is cut short.
        for part in ("done", "result.json", ""):
            remove(run.folder / part)


def keep(plan: Plan, stages: list[str], reason: str) -> None:
    known = sorted({run.spec["stage"] for run in plan.runs.values()})
    for stage in set(stages) - set(known):
        raise SnakelmError(f"unknown stage {stage}; allowed: {', '.join(known)}")
    kept = declare_harmless(plan.results, stages or known, reason)
    print(
        "\n".join(f"{stage}: {count} runs kept" for stage, count in kept.items())
        or "No stage's code has changed."
    )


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
        command.add_argument("--configfile", type=Path, action="append", help="may be repeated")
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
        # Fingerprints are those of the project's code, not of the installed package's.
        command = [sys.executable, "-P", "-m", "snakelm.cli", *sys.argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONPATH": str(own_code)})
    try:
        if arguments.command == "init":
            return init(arguments.folder)
        if arguments.command == "bigcodebench":
            return bigcodebench(arguments.folder)
        plans = [plan for file in arguments.configfile or [DEFAULT_CONFIG] for plan in _plans(file)]
        if arguments.command == "keep":
            return keep(plans[0], arguments.stages, arguments.reason)
        return status(plans) if arguments.command == "status" else prune(plans)
    except SnakelmError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
