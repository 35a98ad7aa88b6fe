"""The tables of a user's environment: every run, and the paired comparison of the variants."""

from typing import Any

from snakelm.report.examples import Example
from snakelm.rl.tabulation import tabulate
from snakelm.runtime.job import Job, Summary, run_stage


def _show(episode: dict[str, Any], _settings: dict[str, Any]) -> Example:
    turns = [
        part
        for turn in episode["turns"]
        for part in (("Environment", turn["prompt"]), ("Agent", turn["reply"]))
    ]
    rewards = ", ".join(f"{turn['reward']:g}" for turn in episode["turns"] if "reward" in turn)
    beside = [("Rewards", rewards), ("Error", episode.get("error", ""))]
    return Example(f"seed {episode['seed']}", episode["success"], turns, beside)


def tabulate_rl(job: Job) -> Summary:
    return tabulate(job, _show)


if __name__ == "__main__":
    run_stage(tabulate_rl)
