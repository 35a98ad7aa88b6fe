import os
import re
import subprocess
import sys
from pathlib import Path

from snakelm.runtime.paths import LIBRARY, PROJECT

OWN_CODE = os.environ | {"PYTHONPATH": str(LIBRARY)}


def test_imports_point_one_way():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=PROJECT, env=OWN_CODE, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout


def test_rules_use_no_private_attribute_of_snakemake():
    for file in [PROJECT / "Snakefile", *PROJECT.glob("workflow/rules/*.smk")]:
        assert not re.findall(r"(?<!os)\._[a-z]\w*", file.read_text()), file


def test_reading_the_snakefile_imports_nothing_slow():
    modules = (
        "preflight.checks",
        "dna.recipes",
        "collab.recipes",
        "webshop.recipes",
        "runtime.launch",
    )
    script = "".join(f"import snakelm.{module}\n" for module in modules)
    script += "import sys; assert not {'torch', 'pandas', 'numpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], env=OWN_CODE).returncode == 0
