"""Choose a task's model, rate and seed on dev, and export it so that it works alone."""

from snakelm.dna.results.model_card import model_card
from snakelm.dna.results.selection import read_runs, selected_runs
from snakelm.dna.settings import DESCRIPTION, SelectRun
from snakelm.dna.tokens.standalone import make_standalone
from snakelm.runtime.files import read_json, write_json, write_text
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.runtime.store import FORMAT, link_folder, read_result


def select_model(job: Job) -> Summary:
    run, model = job.settings(SelectRun), job.output("model")
    (folder,) = selected_runs(read_runs(job.folders("runs"))).folder
    result = read_result(folder)
    name, task = result["settings"]["model"], result["summary"]["task_check"]
    link_folder(folder / "model", model)
    reading, has_code = run.readings[name], "auto_map" in read_json(model / "config.json")
    takes_bases = make_standalone(model, reading, pairs=task["sequences_per_row"] == 2)
    card = model_card(
        result, run.origins[name], reading, has_code or reading.trust_remote_code, takes_bases
    )
    write_text(model / "README.md", card)
    described = {"run": result["label"], "task": task, "reading": reading.model_dump()}
    write_json(model / DESCRIPTION, {"format": FORMAT} | described)
    chosen = {key: result[key] for key in ("label", "settings", "summary")}
    return {"run": job.within_results(folder), "chosen": chosen}


if __name__ == "__main__":
    run_stage(select_model)
