"""What the benchmarks share. Importing this makes the package importable."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("SNAKELM_SHARED", PROJECT.parent / "shared")).resolve()
SMALL_SHOP = {
    "products": SHARED / "data/webshop/items_shuffle_1000.json.gz",
    "attributes": SHARED / "data/webshop/items_ins_v2_1000.json",
}
sys.path[:0] = [str(PROJECT / "workflow/lib"), str(PROJECT / "tests")]


def run_workflow(config: dict[str, Any], *arguments: str) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"wandb": {"mode": "disabled"}} | config, file)
        file.flush()
        command = [sys.executable, "-m", "snakemake", *arguments, "--configfile", file.name]
        subprocess.run(
            [*command, "--nolock", "--quiet", "all"], cwd=PROJECT, check=True, stdout=sys.stderr
        )


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def small_shop(folder: Path) -> Any:
    from snakelm.webshop.settings import Catalogue
    from snakelm.webshop.shop.build import write_shop
    from snakelm.webshop.shop.catalogue import Shop

    write_shop(folder, SMALL_SHOP, Catalogue())
    return Shop(folder)
