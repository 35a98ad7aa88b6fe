"""The demo's products."""

from snakelm.runtime.files import write_json
from snakelm.runtime.job import Job, Summary, run_stage
from snakelm.webshop.shop.demo import catalogue


def generate_shop(job: Job) -> Summary:
    entries, files = list(catalogue()), job.product("files")
    write_json(files / "products.json", [item for item, _ in entries])
    write_json(files / "attributes.json", {item["asin"]: wish for item, wish in entries})
    return {"products": len(entries)}


if __name__ == "__main__":
    run_stage(generate_shop)
