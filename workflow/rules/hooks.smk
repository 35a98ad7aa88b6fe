# What happens before the first job and after the last.
import subprocess

from snakelm.preflight.checks import check_jobs
from snakelm.preflight.cost import describe_cost
from snakelm.preflight.jobs import Planned, save_listing
from snakelm.preflight.servers import check_servers
from snakelm.preflight.tokens import describe_tokens


def planned(jobs):
    """Those of `jobs` that are this workflow's, and not a user's own."""
    found = []
    for job in filter(lambda job: "order" in job.params.keys(), jobs):
        due, whole = workflow.dag.needrun(job), workflow.dag.get_job_group(job) or job
        size = dict(whole.resources.items()) | {"threads": whole.threads} if due else {}
        ids = workflow.persistence.external_jobids(job) if due else []
        submitted_as = str(id(whole)) if "kind" in size else None
        found.append(Planned(job.params.order, due, size, submitted_as, ids))
    return found


def due_jobs():
    return planned(workflow.dag.needrun_jobs(exclude_finished=False))


def run_checks():
    """Run the due `check_*` jobs and what they read. In their turn, the store gives them back.

    No job can wait for them by its inputs. A plain input would rerun it after every check; and
    behind a due job's `ancient` output, Snakemake does not look for stale jobs at all.
    """
    dag = workflow.dag
    own = {job for job in dag.needrun_jobs() if "order" in job.params.keys()}
    checks = [job for job in own if job.params.order["stage"].startswith("check_")]
    needed = own.intersection(dag.bfs(dag.dependencies, *checks))
    for job in (job for level in dag.toposorted() for job in level if job in needed):
        if subprocess.run(["bash", "-c", job.shellcmd]).returncode:
            sys.exit(f"error: {job.rule.name} failed, so nothing was started. Its log: {job.log}")


def report_so_far():
    """If the report's own rule has not run, write the page for whatever has finished."""
    from snakelm.report.page import write_interim_page

    unfinished = planned(workflow.dag.needrun_jobs())
    ran = {job.order["stage"] for job in planned(workflow.dag.finished_jobs)}
    if (unfinished or ran) and "write_report" not in ran:
        checked = {job.rule.name.rpartition("tabulate_")[2] for job in workflow.dag.jobs}
        write_interim_page(Path(RESULTS), STUDIES, checked, [job.order for job in unfinished])


# A dry run calls no hook.
@atexit.register
def sum_up_dry_run():
    if not workflow.dryrun or workflow.dag is None or workflow.scheduler is None:
        return
    if LISTING in os.environ:
        jobs = (job for level in workflow.dag.toposorted() for job in level)
        return save_listing(settings, planned(jobs))
    due = due_jobs()
    if site.is_cluster:
        print(describe_cost(due))
    if settings.collab:
        print(describe_tokens(settings.collab, due), end="")
    try:
        check_jobs(settings, site, due)
    except SnakelmError as error:
        print(f"A real run would be refused here: {error}", file=sys.stderr)


onstart:
    due = due_jobs()
    try:
        check_jobs(settings, site, due)
        check_servers(settings, due)
    except SnakelmError as error:
        sys.exit(f"error: {error}")
    if settings.device == "auto":
        print(f"device: auto is {site.device} here", file=sys.stderr)
    if site.is_cluster:
        print(describe_cost(due), file=sys.stderr)
    if not workflow.touch:
        run_checks()


onsuccess:
    report_so_far()
    print(f"Results are in {RESULTS}/")


onerror:
    report_so_far()
    print(f"{RESULTS}/report.html names the runs that failed.")
