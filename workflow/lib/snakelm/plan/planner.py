"""From a config to a plan."""

from pathlib import Path
from typing import Any

import yaml

from snakelm.errors import InputError
from snakelm.plan.paths import DEFAULT_CONFIG, LIBRARY
from snakelm.plan.runs import Plan
from snakelm.plan.settings.root import ReportRun, Settings, parse_settings
from snakelm.plan.site import Site
from snakelm.plan.studies.collab import plan_collab
from snakelm.plan.studies.dna import plan_dna
from snakelm.plan.studies.webshop import plan_webshop
from snakelm.runtime.files import file_digest, open_text, remove
from snakelm.runtime.store import RESULT, read_result

MAIN_TABLES = {
    "dna": "dna/runs.csv",
    "collab": "collab/summary.csv",
    "webshop": "webshop/runs.csv",
    "report": "report.html",
}


def merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merge(base.get(key), value) for key, value in changes.items()}


def _nest(key: Any, value: Any) -> dict[Any, Any]:
    first, _, rest = str(key).partition(".")
    return {first: _nest(rest, value)} if rest else {key: value}


class _NoRepeats(yaml.SafeLoader):
    """YAML would let the second of two equal keys replace the first, in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> dict[str, Any]:
    with open_text(path) as stream:
        try:
            config = yaml.load(stream, _NoRepeats)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            raise InputError(path, f"not valid YAML: {error.problem}", line) from None
    if not isinstance(config, dict):
        raise InputError(path, "must hold keys and values")
    return config


def load_settings(config: dict[str, Any], from_file: bool) -> Settings:
    """Settings from Snakemake's `config`. Unless that is `from_file`, it amends the default one."""
    merged = {} if from_file else read_config(DEFAULT_CONFIG)
    for key, value in config.items():
        merged = merge(merged, _nest(key, value))
    return parse_settings(merged)


def make_plan(settings: Settings, site: Site) -> Plan:
    plan = Plan(settings, site.device, site.runs_per_pack)
    # A submitted job has its spec on disk, and checks it against the code and the inputs.
    if site.inside_job:
        return plan
    if settings.dna:
        plan_dna(plan, settings.dna)
    if settings.collab:
        plan_collab(plan, settings.collab)
    if settings.webshop:
        plan_webshop(plan, settings.webshop)
    plan.add_tables("report", "write_report", list(plan.tables.values()), _report(plan))
    return plan


def _report(plan: Plan) -> ReportRun:
    studies, reached = {}, plan.by_study()
    for name, tables in plan.tables.items():
        runs = [
            run
            for run in plan.runs.values()
            if run in reached[name] and run is not tables and run not in plan.members
        ]
        studies[name] = [run.folder.removeprefix(f"{plan.results}/") for run in (tables, *runs)]
    return ReportRun(studies=studies, template=file_digest(LIBRARY / "snakelm/report/page.html"))


def known_tables(plan: Plan, name: str) -> list[str]:
    """Which tables there are depends on the results, so most are known only once written."""
    folder = Path(plan.tables[name].folder)
    written = read_result(folder)["summary"]["files"] if (folder / RESULT).exists() else []
    return [f"{plan.results}/{table}" for table in sorted({MAIN_TABLES[name], *written})]


def report_so_far(plan: Plan) -> None:
    """If the report's own rule has not run, write the page for whatever has finished."""
    if not Path(plan.tables["report"].done).exists():
        from snakelm.report.page import write_page

        remove(Path(plan.tables["report"].folder).parent)
        write_page(Path(plan.results), ReportRun(**plan.tables["report"].spec["settings"]))
