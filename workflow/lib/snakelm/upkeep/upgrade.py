"""From format 1 to format 2. Format 1 named a run by its plan, and not by its inputs' bytes.

Each run is first linked under its new name, and only then is any old folder replaced, by a
symbolic link. So an interrupted upgrade can be repeated, and a config may go on naming old paths.
"""

import shutil
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from snakelm.collab import settings as collab
from snakelm.dna import settings as dna
from snakelm.runtime.attempts import STAGE_LOG
from snakelm.runtime.code_digest import code_digest
from snakelm.runtime.digests import InputDigests
from snakelm.runtime.files import atomic, read_json, remove, write_json, write_text
from snakelm.runtime.inventory import Stored
from snakelm.runtime.metrics import WANDB_ID
from snakelm.runtime.recipe import KEPT_CODE, decisive_arguments
from snakelm.runtime.settings import decisive
from snakelm.runtime.store import (
    FORMAT,
    FORMAT_FILE,
    RESULT,
    SET_ASIDE,
    SPEC,
    link_or_copy,
    run_folder,
)
from snakelm.upkeep.keep import add_note
from snakelm.webshop import settings as webshop

NEW_NAMES = "store/upgraded.json"
# The stages whose settings a recipe does not take as they are.
SETTINGS: dict[str, type[BaseModel]] = {
    "finetune_encoder": dna.FinetuneRun,
    "pretrain_encoder": dna.PretrainingRun,
    "run_sessions": collab.SessionsRun,
    "reinforce_reflector": collab.ReflectionGrpoRun,
    "train_shopper": webshop.ShopRun,
    "test_shopper": webshop.ShopTest,
}
# Stage -> the folder that now holds its files.
PRODUCTS = {
    "read_task": "tables",
    "encode_task": "tokens",
    "build_corpus": "corpus",
    "draw_sample": "sample",
    "build_shop": "index",
} | {f"generate_{name}": "files" for name in ("dna", "problems", "shop", "model")}
# Stage -> the one file that later stages read.
READ_FILES = {"stratify_genome": "regions.csv", "run_sessions": "sessions.jsonl"}
# Stage -> a new file, and the parts of the old summary that it holds.
FACTS = {
    "read_task": ("task.json", ("classes", "dev_cut_from_train", "sequences_per_row")),
    "encode_task": ("encoding.json", ("classes", "sequences_per_row", "pad_id")),
}
# Their old runs stay readable, and count as made by other code.
MADE_ANEW = ("grade_sessions", "judge_sessions", "label_sequences", "analyse_tokens")
RECORDS = (
    SPEC,
    RESULT,
    "attempts.jsonl",
    "progress.txt",
    "error.txt",
    "generated-profiles.jsonl",
    STAGE_LOG,
)
Json = dict[str, Any]


class _Upgrade:
    def __init__(self, results: Path, old: list[Stored], reason: str) -> None:
        self._results, self._reason, self._digests = results, reason, InputDigests(str(results))
        self._old = {run.spec["fingerprint"]: run for run in old}
        by_age = sorted(old, key=lambda run: (run.folder / SPEC).stat().st_mtime)
        self._latest_code = {run.spec["stage"]: run.spec["counts_as"] for run in by_age}
        self._new: dict[Path, Path] = {}

    def _digest(self, identity: str) -> str:
        """An old input is a digest, or `FINGERPRINT/PATH` in an earlier run."""
        key, slash, part = identity.partition("/")
        if not slash or key not in self._old or self._old[key].state != "finished":
            return identity
        stage = self._old[key].spec["stage"]
        file = (
            self.moved(self._old[key])
            / PRODUCTS.get(stage, "")
            / (part or READ_FILES.get(stage, ""))
        )
        return self._digests.of(file) if file.exists() else identity

    def _spec(self, old: Json, digests: Json, is_current: bool) -> tuple[Path, Json]:
        stage, settings, execution = old["stage"], old["settings"], old["execution"]
        if stage == "pretrain_encoder":
            settings = settings | {"pack_tokens": execution["pack_tokens"]}
        counted = settings
        if model := SETTINGS.get(stage):
            given = model(**{k: v for k, v in settings.items() if k in model.model_fields})
            settings, counted = given.model_dump(mode="json"), decisive(given)
        arguments = execution["vllm"]["arguments"] if old["engine"] == "vllm" else ()
        shared = {key: old[key] for key in ("stage", "label", "device", "engine")}
        recipe: Json = shared | {
            "settings": counted,
            "code": code_digest(stage) if is_current else old["counts_as"],
            "sources": {},
            "vllm_arguments": list(decisive_arguments(arguments)),
        }
        spec = shared | {"format": FORMAT, "title": old["title"], "settings": settings}
        return run_folder(str(self._results), recipe, digests), spec | {
            "recipe": recipe,
            "inputs": digests,
        }

    def _write(self, folder: Path, spec: Json, result: Json | None) -> None:
        write_json(folder / SPEC, spec)
        if result:
            kept = {
                key: result[key] for key in ("summary", "attempts", "kept_after") if key in result
            }
            write_json(folder / RESULT, spec | kept)
        add_note(Stored(folder), self._reason)

    def _split_off_test(self, run: Stored, folder: Path, digests: Json, is_current: bool) -> None:
        """Testing is now a stage of its own."""
        read = {"shop": digests["shop"], "model": self._digests.of(folder / "model")}
        target, spec = self._spec(run.spec | {"stage": "test_shopper"}, read, is_current)
        result = read_json(run.folder / RESULT)
        summary = {
            key: value for key, value in result["summary"].items() if key.startswith("test_")
        }
        # Its time is counted in the training run's.
        attempt = result["attempts"][-1] | {"seconds": 0, "engine_start_seconds": 0}
        if not target.exists():
            with atomic(target) as scratch:
                self._write(scratch, spec, {"summary": summary, "attempts": [attempt]})
                link_or_copy(run.folder / "episodes/test.jsonl", scratch / "episodes.jsonl")

    def _link(self, run: Stored, scratch: Path, result: Json | None) -> None:
        stage = run.spec["stage"]
        skipped = shutil.ignore_patterns("done", ".lock", ".partial-*")
        shutil.copytree(run.folder, scratch, True, skipped, link_or_copy)
        if stage in PRODUCTS:
            files = [file for file in scratch.iterdir() if file.name not in RECORDS]
            (product := scratch / PRODUCTS[stage]).mkdir()
            for file in files:
                file.rename(product / file.name)
            if stage in FACTS and result:
                name, keys = FACTS[stage]
                write_json(product / name, {key: result["summary"][key] for key in keys})
        write_text(scratch / WANDB_ID, run.spec["fingerprint"])

    def moved(self, run: Stored) -> Path:
        if run.folder in self._new:
            return self._new[run.folder]
        old, stage = run.spec, run.spec["stage"]
        inputs = dict(old["inputs"])
        if stage == "finetune_encoder":
            del inputs["tokenizer"]
        digests = {name: self._digest(identity) for name, identity in inputs.items()}
        is_current = stage not in MADE_ANEW and old["counts_as"] == self._latest_code[stage]
        folder, spec = self._spec(old, digests, is_current)
        result = read_json(run.folder / RESULT) if run.state == "finished" else None
        if folder.exists() and read_json(folder / SPEC).get("upgraded_from") != old["fingerprint"]:
            # It differs from another only in what no recipe holds now, and is kept beside it.
            folder = folder.with_name(f"{folder.name}{SET_ASIDE}{old['fingerprint'][:8]}")
        if not folder.exists():
            with atomic(folder) as scratch:
                self._link(run, scratch, result)
                self._write(scratch, spec | {"upgraded_from": old["fingerprint"]}, result)
        if result and (run.folder / "episodes/test.jsonl").exists():
            self._split_off_test(run, folder, digests, is_current)
        return self._new.setdefault(run.folder, folder)


def upgrade(results: Path, reason: str) -> int:
    """Returns how many runs were upgraded."""
    if not (results / NEW_NAMES).exists():
        specs = sorted(results.glob(f"store/*/*/{SPEC}"), key=lambda file: -file.stat().st_mtime)
        old = [run for run in (Stored(file.parent) for file in specs) if run.spec["format"] == 1]
        # Packs and runs that never began hold nothing.
        real = [run for run in old if not run.spec["stage"].endswith("_pack") and run.has_begun]
        moving = _Upgrade(results, real, reason)
        finished_first = sorted(real, key=lambda run: run.state != "finished")
        moved = {run.folder: moving.moved(run) for run in finished_first}
        names = {
            str(run.folder.relative_to(results)): new and str(new.relative_to(results / "store"))
            for run in old
            for new in [moved.get(run.folder)]
        }
        write_json(results / NEW_NAMES, names)
    names = read_json(results / NEW_NAMES)
    for name, new_name in names.items():
        remove(results / name)
        if new_name:
            (results / name).symlink_to(Path("..", new_name))
    for outdated in (".current", "store/digests.json", KEPT_CODE):
        remove(results / outdated)
    write_json(results / FORMAT_FILE, {"format": FORMAT})
    return sum(map(bool, names.values()))
