"""Arithmetic problems for the demo."""

import random

from snakelm.runtime.files import write_jsonl
from snakelm.runtime.job import Job, Summary, run_stage

PROBLEMS = 200


def generate_problems(job: Job) -> Summary:
    pairs = [divmod(number, 30) for number in random.Random(0).sample(range(60, 900), PROBLEMS)]
    problems = [
        {
            "problem": f"A box holds {size + 2} pens. How many are in {boxes} boxes?",
            "answer": boxes * (size + 2),
        }
        for boxes, size in pairs
    ]
    write_jsonl(job.product("files") / "problems.jsonl", problems)
    return {"problems": len(problems)}


if __name__ == "__main__":
    run_stage(generate_problems)
