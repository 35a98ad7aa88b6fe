# What happens before the first job and after the last.
import atexit

from snakelm.plan.checks import check_jobs
from snakelm.plan.cost import describe_cost
from snakelm.plan.planner import report_so_far


def due_jobs():
    jobs = [
        job
        for job in workflow.dag.needrun_jobs(exclude_finished=False)
        if os.path.dirname(job.output.get("done", "")) in plan.runs
    ]
    return {
        plan.run_at(os.path.dirname(job.output.done)): dict(job.resources.items())
        | ({"slurm_partition": None} if job.rule.name in workflow._localrules else {})
        for job in jobs
    }


def prepare_due_runs():
    due = due_jobs()
    with plain_errors():
        check_jobs(plan, site, due)
    for run in due:
        plan.write_spec(run)
    if settings.device == "auto":
        print(f"device: auto is {site.device} here", file=sys.stderr)
    if site.is_cluster:
        print(describe_cost(plan, due), file=sys.stderr)


# A dry run calls no hook.
@atexit.register
def sum_up_dry_run():
    if workflow.dryrun and workflow.dag is not None:
        due = due_jobs()
        if site.is_cluster:
            print(describe_cost(plan, due))
        try:
            check_jobs(plan, site, due)
        except SnakelmError as error:
            print(f"A real run would be refused here: {error}", file=sys.stderr)


# Not `onstart:`, which Snakemake ignores in a workflow that is used as a module.
def before_first_job(log, earlier=workflow._onstart):
    earlier(log)
    prepare_due_runs()


workflow._onstart = before_first_job


onsuccess:
    report_so_far(plan)
    print(f"Results are in {plan.results}/")


onerror:
    report_so_far(plan)
    print(f"{plan.results}/report.html names the runs that failed.")
