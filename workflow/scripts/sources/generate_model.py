"""A tiny chat model with random weights, which knows the words of the demo's shop."""

from snakelm.llm.tiny_model import write_tiny_model
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.webshop.shop.demo import vocabulary


def generate_model(job: Job) -> Summary:
    return {"parameters": write_tiny_model(job.product("files") / "model", vocabulary())}


if __name__ == "__main__":
    run_stage(generate_model)
