# Joins the plan to Snakemake. A run's fingerprint is in its output's path, so rules need no params.
import os
import sys
from contextlib import contextmanager
from pathlib import Path

LIBRARY = str(Path(str(workflow.current_basedir)).resolve().parent / "lib")
sys.path.insert(0, LIBRARY)
# Jobs use this checkout and this interpreter, whether or not its environment is activated.
for variable, folder in (("PYTHONPATH", LIBRARY), ("PATH", os.path.dirname(sys.executable))):
    os.environ[variable] = os.pathsep.join(filter(None, [folder, os.environ.get(variable)]))

from snakelm.errors import SnakelmError
from snakelm.plan.planner import known_tables, load_settings, make_plan, read_config
from snakelm.plan.site import Site
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.signals import SUBMITTED

LAUNCH = "python -P -m snakelm.launch {output.done:q} --threads {threads} --log {log:q}"
LAUNCH_ON_GPUS = f"{LAUNCH} --gpus {{resources.gpu}}"


@contextmanager
def plain_errors():
    try:
        yield
    except SnakelmError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        raise SystemExit(1) from None


with plain_errors():
    for file in workflow.overwrite_configfiles if workflow.is_main_process else ():
        read_config(Path(file))
    settings = load_settings(
        config, from_file=bool(workflow.overwrite_configfiles or workflow.configfiles)
    )
    defaults = workflow.resource_settings.default_resources or {}
    site = Site(
        settings, {name: defaults[name].raw for name in defaults.keys()}, workflow.remote_exec
    )
    plan = make_plan(settings, site)

if site.inside_job:
    os.environ[SUBMITTED] = "1"
elif site.is_cluster and workflow.is_main_process:
    # profiles/default limits cores to this machine's, which would shrink every submitted job.
    workflow.resource_settings.cores = None
    workflow.register_resource("_cores", None)
elif not site.is_cluster and visible_gpus() and "gpu" not in workflow.global_resources.keys():
    workflow.register_resource("gpu", len(visible_gpus()))


def minutes(usual):
    return min(usual, settings.max_job_minutes or usual)


def done(stage):
    return f"{plan.results}/store/{stage}/{{run,[^/]+}}/done"


def log_of(stage):
    return f"{plan.results}/logs/{stage}/{{run}}.log"


def markers(run):
    return [ancient(earlier.done) for earlier in plan.needs(run)]


def upstream(stage):
    def of_run(wildcards):
        folder = f"{plan.results}/store/{stage}/{wildcards.run}"
        return [] if site.inside_job else markers(plan.run_at(folder))

    return of_run


def tables_of(*names):
    def of_target(wildcards):
        for name in set(names) - plan.tables.keys():
            with plain_errors():
                raise SnakelmError(f"{name}: the config has no such section")
        # With the runs themselves, so that one that was deleted is computed again.
        files = [plan.tables[name].done for name in names]
        files += [table for name in names for table in known_tables(plan, name)]
        files += [f"{plan.results}/figures"] * ("report" in names)
        return files + [marker for name in names for marker in markers(plan.tables[name])]

    return of_target


def table_files(name):
    files = {"done": plan.tables[name].done}
    if name == "report":
        figures = directory(f"{plan.results}/figures")
        files["figures"] = report(figures, patterns=["{figure}.svg"], category="figures")
    return files | {"tables": [report(table, category=name) for table in known_tables(plan, name)]}
