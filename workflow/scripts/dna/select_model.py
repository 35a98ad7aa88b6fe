"""Choose a task's model and rate by their mean on dev, and of those the best seed on dev."""

from snakelm.dna.results.selection import read_runs, selected_runs
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import link_folder, read_result


def select_model(job: Job) -> Summary:
    (folder,) = selected_runs(read_runs(job.folders("runs"))).folder
    link_folder(folder / "model", job.output("model"))
    chosen = {key: read_result(folder)[key] for key in ("label", "settings", "summary")}
    return {"run": job.within_results(folder), "chosen": chosen}


if __name__ == "__main__":
    run_stage(select_model)
