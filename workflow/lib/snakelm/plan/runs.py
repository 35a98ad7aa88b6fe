"""The plan: every run that a config asks for, each in a folder named by its fingerprint.

Because the fingerprint is in the output's path, staleness does not depend on file times or on
Snakemake's metadata: a changed run is a missing file, and an undone change finds the old one.
"""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from pydantic import BaseModel

from snakelm.errors import InputError, SnakelmError
from snakelm.plan.fingerprints import InputDigests, code_fingerprint, fingerprint
from snakelm.plan.harmless import read_harmless
from snakelm.plan.paths import PROMPTS
from snakelm.plan.settings.base import pick
from snakelm.plan.settings.execution import Execution
from snakelm.plan.settings.root import Settings
from snakelm.plan.sources import DEMO_SOURCES, HUB_FORM, HubSource, UrlSource, is_local, is_url
from snakelm.runtime.files import open_text, write_json
from snakelm.runtime.store import DONE, FORMAT, RESULT, SPEC

MAX_RUNS = 100_000


def slug(text: str) -> str:
    """`text` as one harmless path component."""
    return re.sub(r"[^A-Za-z0-9.+-]+", "_", text).lstrip(".-")[:120]


@dataclass(frozen=True)
class Input:
    """A file or folder that a run reads. Only its `identity`, never its path, is fingerprinted."""

    path: str
    identity: str
    producer: "Run | None" = None

    @property
    def is_ready(self) -> bool:
        return self.producer is None or Path(self.producer.done).exists()


@dataclass(frozen=True, eq=False)
class Run:
    folder: str
    inputs: Mapping[str, Input]
    spec: dict[str, Any]

    @property
    def done(self) -> str:
        return f"{self.folder}/{DONE}"

    def output(self, name: str = "") -> Input:
        path = f"{self.folder}/{name}".rstrip("/")
        return Input(path, f"{self.spec['fingerprint']}/{name}", self)

    def upstream(self) -> list["Run"]:
        return list(dict.fromkeys(item.producer for item in self.inputs.values() if item.producer))


class Plan:
    def __init__(self, settings: Settings, device: str, runs_per_pack: int) -> None:
        self.settings = settings
        self.device = device
        default_engine = "vllm" if device == "cuda" else "embedded"
        self.engine = default_engine if settings.engine == "auto" else settings.engine
        self.results = str(Path(settings.results).expanduser())
        self.runs: dict[str, Run] = {}
        self.tables: dict[str, Run] = {}
        self._runs_per_pack = runs_per_pack
        self._checks: dict[Run, list[Run]] = {}
        self.packs: dict[Run, Run] = {}
        self.members: dict[Run, list[Run]] = {}
        # Runs that are of no use unless generated code can be run in a sandbox.
        self.sandboxed: set[Run] = set()
        # The GPUs that a run's models take, if each has its own.
        self.least_gpus: dict[Run, int] = {}
        self._digests = InputDigests(self.results)
        self._harmless = read_harmless(self.results)
        self._execution = pick(Execution, settings).model_dump(mode="json")

    def add(
        self,
        stage: str,
        label: str,
        settings: BaseModel | None = None,
        inputs: Mapping[str, Input] | None = None,
        *,
        computes: bool = False,
        samples: bool = False,
        project: str = "snakelm",
        title: str | None = None,
        parent: str | None = None,
    ) -> Run:
        """Plan one run. One that `computes` uses the device; one that `samples`, the engine too."""
        inputs, code = inputs or {}, code_fingerprint(stage)
        decisive = {
            "stage": stage,
            "label": label,
            "settings": settings.model_dump(mode="json") if settings else {},
            "inputs": {name: item.identity for name, item in inputs.items()},
            "counts_as": self._harmless.get(stage, {}).get(code, code),
            "device": self.device if computes or samples else "cpu",
            "engine": self.engine if samples else None,
        }
        key = fingerprint(decisive)
        spec = decisive | {
            "fingerprint": key,
            "code": code,
            "project": project,
            "title": title or label,
        }
        folder = f"{self.results}/{parent or f'store/{stage}'}/{slug(label)}-{key}"
        if len(self.runs) >= MAX_RUNS:
            raise SnakelmError(f"The config asks for more than {MAX_RUNS:,} runs; split it.")
        return self.runs.setdefault(folder, Run(folder, inputs, spec))

    def add_tables(
        self, name: str, stage: str, runs: Iterable[Run], settings: BaseModel | None = None
    ) -> None:
        """Plan the stage that writes `name`'s tables. Its folder marks which runs they show."""
        inputs = {str(number): run.output() for number, run in enumerate(runs)}
        self.tables[name] = self.add(stage, name, settings, inputs, parent=f".current/{name}")

    def run_at(self, folder: str) -> Run:
        if folder not in self.runs:
            raise SnakelmError(f"{folder} is not a run of this config.")
        return self.runs[folder]

    def needs(self, run: Run) -> list[Run]:
        """The jobs that must end before `run`'s: its upstream runs, or the packs that hold them."""
        earlier = (
            self.packs.get(other, other)
            for member in self.members.get(run, [run])
            for other in (*member.upstream(), *self._checks.get(member, ()))
        )
        return list(dict.fromkeys(earlier))

    def unfinished(self, *stages: str) -> list[Run]:
        return [
            run
            for run in self.runs.values()
            if run.spec["stage"] in stages and not Path(run.done).exists()
        ]

    def to_compute(self, jobs: Iterable[Run]) -> dict[Run, Run]:
        """Each run that one of `jobs` has yet to finish, and that job."""
        return {
            run: job
            for job in jobs
            for run in self.members.get(job, [job])
            if not Path(run.folder, RESULT).exists()
        }

    def hold_back(self, stages: tuple[str, ...], until: Iterable[Run]) -> None:
        """Queue no job while some input of the study may yet turn out to be bad."""
        checks = [run for run in until if not Path(run.done).exists()]
        for run in self.unfinished(*stages):
            self._checks.setdefault(run, []).extend(checks)

    def by_study(self) -> dict[str, set[Run]]:
        """All that each study's tables rest on."""
        studies: dict[str, set[Run]] = {}
        for name in self.tables.keys() - {"report"}:
            reached, pending = studies.setdefault(name, set()), [self.tables[name]]
            while pending:
                if (run := pending.pop()) not in reached:
                    reached.add(run)
                    pending += [*run.upstream(), self.packs.get(run, run)]
        return dict(sorted(studies.items()))

    def pack(self, stage: str, pack_stage: str) -> None:
        """Group the unfinished runs of `stage` into few jobs of like size."""
        due = self.unfinished(stage)
        count = -(-len(due) // self._runs_per_pack)
        for members in (
            due[n * len(due) // count : (n + 1) * len(due) // count] for n in range(count)
        ):
            inputs = {str(number): member.output() for number, member in enumerate(members)}
            # A finished pack of the same runs says nothing of them now: they have been deleted.
            for attempt in itertools.count(1) if len(members) > 1 else ():
                label = f"{len(members)}-runs-try{attempt}"
                pack = self.add(
                    pack_stage, label, None, inputs, computes=members[0].spec["device"] == "cuda"
                )
                if not Path(pack.folder, RESULT).exists():
                    self.members[pack] = members
                    self.packs |= dict.fromkeys(members, pack)
                    break

    def source(self, key: str, source: str) -> Input:
        """The input that the setting `key` names, with the run that fetches or makes it."""
        if is_local(source):
            return self.local(local_path(key, source))
        if source in DEMO_SOURCES:
            stage, name = DEMO_SOURCES[source]
            return self.add(stage, "demo").output(name)
        if source.startswith("demo://"):
            raise SnakelmError(f"{key}: unknown {source}; allowed: {', '.join(DEMO_SOURCES)}")
        try:
            if is_url(source):
                url = UrlSource.parse(source)
                return self.add("download_url", url.name, url).output(f"files/{url.name}")
            hub = HubSource.parse(source)
        except SnakelmError as error:
            raise SnakelmError(f"{key}: {error}") from None
        run = self.add("download_source", f"{hub.repo}/{hub.path}".rstrip("/"), hub)
        return run.output(f"files/{hub.path}".rstrip("/"))

    def model(self, key: str, source: str) -> Input:
        if is_url(source):
            raise SnakelmError(f"{key}: a URL names one file; give a model's folder or {HUB_FORM}")
        if is_local(source) and not (local_path(key, source) / "config.json").is_file():
            raise SnakelmError(f"{key}: {source} is not a model folder: it has no config.json")
        return self.source(key, source)

    def local(self, path: Path) -> Input:
        return Input(str(path), self._digests.of(path))

    def write_spec(self, run: Run) -> None:
        for member in self.members.get(run, ()):
            self.write_spec(member)
        paths = {name: item.path for name, item in run.inputs.items()}
        free = {"paths": paths, "execution": self._execution, "results": self.results}
        write_json(Path(run.folder, SPEC), {"format": FORMAT} | run.spec | free)


def local_path(key: str, source: str) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        raise SnakelmError(
            f"{key}: {source} does not exist; give a local path, a URL or {HUB_FORM}"
        )
    return path


def read_prompts(study: str, own: str | None, fields: Mapping[str, set[str]]) -> dict[str, str]:
    """The study's prompts, where a file in the folder `own` replaces the one of its name."""
    own = str(PROMPTS / "demo-shop") if own == "demo://prompts" else own
    files = {name: PROMPTS / study / f"{name}.txt" for name in fields}
    for file in local_path(f"{study}.prompts", own).glob("*.txt") if own else ():
        if file.stem not in files:
            allowed = ", ".join(f"{name}.txt" for name in fields)
            raise InputError(file, f"is not a prompt of {study}; allowed: {allowed}")
        files[file.stem] = file
    prompts = {}
    for name, file in files.items():
        with open_text(file) as stream:
            lines = stream.read().split("\n")
        for number, template in enumerate(map(Template, lines), 1):
            if not template.is_valid() or not fields[name].issuperset(template.get_identifiers()):
                allowed = ", ".join(f"${field}" for field in sorted(fields[name])) or "none"
                cause = f"unknown $field; allowed: {allowed}. Write $$ for a dollar sign"
                raise InputError(file, cause, number)
        prompts[name] = "\n".join(lines).strip()
    return prompts
