# The settings, and `sources`, `recipe` and `order`, which join the rules to the store.
import atexit
import gc
import os
import re
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

LIBRARY = str(Path(str(workflow.current_basedir)).resolve().parent / "lib")
sys.path.insert(0, LIBRARY)

from snakemake.io import apply_wildcards

from snakelm.config import load_settings, read_config
from snakelm.errors import SnakelmError
from snakelm.preflight.jobs import LISTING
from snakelm.runtime.devices import visible_gpus
from snakelm.runtime.digests import canonical
from snakelm.runtime.invocation import CLOCK, Invocation, config_of, shows, wind_clock
from snakelm.runtime.paths import searching_first
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import Listing
from snakelm.runtime.signals import SUBMITTED
from snakelm.runtime.site import Site
from snakelm.runtime.store import require_current_format

# Jobs use this checkout and this interpreter, whether or not its environment is activated.
os.environ.update(searching_first(LIBRARY))
os.environ.update(searching_first(os.path.dirname(sys.executable), "PATH"))
# A large graph is millions of objects that all stay, so collecting them is time lost, at exit too.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
# A variable for each use of this workflow as a module.
INVOCATION = f"SNAKELM_INVOCATION_{__name__ or ''}"
LAUNCH = (
    "python -P -m snakelm.runtime.launch <<< {params.order:q} --log {log:q} --threads {threads}"
)
LAUNCH_ON_GPUS = f"{LAUNCH} --gpus {{resources.gpu}}"
LAUNCH_SHARDED = f"{LAUNCH_ON_GPUS} --sharded"


@contextmanager
def plain_errors():
    try:
        yield
    except SnakelmError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        # Snakemake would wrap even SystemExit in a traceback.
        os._exit(1)


with plain_errors():
    if workflow.is_main_process:
        for file in workflow.overwrite_configfiles:
            read_config(Path(file))
        from_file = bool(workflow.overwrite_configfiles or workflow.configfiles)
        settings = load_settings(config, from_file)
        if LISTING not in os.environ:
            require_current_format(settings.results)
        wind_clock()
    else:
        settings = load_settings(config_of(os.environ[INVOCATION]), from_file=True)
    defaults = workflow.resource_settings.default_resources or {}
    defaults = {name: defaults[name].raw for name in defaults.keys()}
    site = Site(settings.account, settings.device, defaults, workflow.remote_exec)
    setup = Setup(settings.results, site.device, settings.engine, settings)

RESULTS, LOGS, STUDIES = settings.results, f"{settings.results}/logs", settings.studies

if workflow.remote_exec:
    os.environ[SUBMITTED] = "1"
elif site.is_cluster and workflow.is_main_process:
    # profiles/default limits cores to this machine's, which would shrink every submitted job.
    workflow.resource_settings.cores = None
    workflow.register_resource("_cores", None)
gpus_here = 1 if site.is_cluster else len(visible_gpus())
if gpus_here:
    workflow.register_resource("slots", site.runs_per_gpu * gpus_here)
if gpus_here and not site.is_cluster and "gpu" not in workflow.global_resources.keys():
    workflow.register_resource("gpu", gpus_here)


resource_scopes:
    slots="local",


wildcard_constraints:
    seed=r"0|[1-9]\d*",


def one_of(names):
    return "|".join(map(re.escape, sorted(names))) or "(?!)"


def for_each(runs, *patterns):
    return [str(pattern).format(**wildcards) for wildcards in runs for pattern in patterns]


def minutes(usual):
    return min(usual, settings.max_job_minutes or usual)


def named(stage, describe):
    describe.__name__ = stage
    return describe


def tables(study, *names):
    return {name: report(f"{RESULTS}/{study}/{name}.csv", category=study) for name in names}


def figures(study, *names):
    files = {name: f"{RESULTS}/figures/{study}-{name}" for name in names}
    return {f"{name}_pdf": f"{file}.pdf" for name, file in files.items()} | {
        f"{name}_svg": report(f"{file}.svg", category=study) for name, file in files.items()
    }


@cache
def invocation():
    """None unless this process starts jobs. Not in `onstart`, which a module does not have."""
    if not workflow.is_main_process or not workflow.executor_plugin or workflow.dryrun:
        return None
    asked = workflow.dag_settings
    forced = ["*"] * asked.forceall
    for name in map(str, [*asked.forcerun, *(asked.targets if asked.forcetargets else ())]):
        # By its recipe's name, since a module may rename its rules.
        own = workflow.get_rule(name).params.get("recipe") if workflow.is_rule(name) else None
        forced.append(getattr(own, "__name__", os.path.abspath(name)))
    started = Invocation(RESULTS, settings.model_dump(mode="json", exclude_unset=True), forced)
    os.environ[INVOCATION] = str(started.file)
    return started


@cache
def described(describe, *wildcards):
    with plain_errors():
        run = describe(**dict(wildcards))
        return run, setup.recipe(describe.__name__, run)


def sources(describe, folder):
    """The files that the config names for a job. Of a user's own, only the digest counts."""

    def of_job(wildcards):
        run, wanted = described(describe, *wildcards.items())
        declared = {source.declared: source.is_outside for source in run.sources.values()}
        files = [ancient(file) if is_outside else file for file, is_outside in declared.items()]
        if not workflow.is_main_process:
            # `keep-going` does not reach a pack, which would start no member after one has failed.
            # The process that runs them calls no group's function, so it is set here.
            workflow.execution_settings.keep_going = True
            return files
        with plain_errors():
            if invocation():
                invocation().expect(wanted)
        result = apply_wildcards(f"{folder}/result.json", wildcards)
        return [*files, ancient(CLOCK) if shows(result, wanted) else CLOCK]

    return of_job


def recipe(describe):
    """All that decides a job's result. Snakemake reruns the job when this changes."""
    return named(describe.__name__, lambda w: canonical(described(describe, *w.items())[1]))


def order(describe):
    """All that the job's command needs. Snakemake does not track a param made from files."""

    def of_job(wildcards, input, output):
        run, wanted = described(describe, *wildcards.items())
        where = {"invocation": os.environ.get(INVOCATION), "runs_per_gpu": site.runs_per_gpu}
        given = setup.order(run, wanted, dict(input.items()), dict(output.items()))
        given.update(where)
        return given

    return of_job


def packed(name):
    """On a cluster, the due jobs of a rule go into SLURM jobs of `runs_per_pack` each."""

    def of_job(wildcards):
        group = name.format(**wildcards)
        # Set here, as it does not reach a submitted job, and is None while this file is read.
        workflow.group_settings.group_components.setdefault(group, site.runs_per_pack)
        return group if site.is_cluster else None

    return of_job
