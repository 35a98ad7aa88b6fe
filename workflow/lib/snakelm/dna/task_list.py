"""Which tasks a config names, and the files of each."""

from pathlib import Path

from snakelm.dna.data.layout import find_tasks, is_bed, looks_labelled, task_files
from snakelm.dna.settings import Dna, TaskRun
from snakelm.errors import SnakelmError
from snakelm.runtime.settings import pick
from snakelm.runtime.sources import DEMO_TASKS, Source, Sources, is_local, local_path


class TaskList:
    def __init__(self, dna: Dna, sources: Sources) -> None:
        self._dna, self._sources = dna, sources
        self._places = find_tasks(local_path("dna.data", dna.data)) if is_local(dna.data) else {}
        # Name -> how it is read. Each fold is a task of its own.
        self.runs: dict[str, TaskRun] = {}
        for name in self._names():
            run = self._form(name)
            is_split = name in self._places and self._places[name].is_dir()
            if run.folds and not is_split:
                folds = (run.model_copy(update={"fold": fold}) for fold in range(run.folds))
                self.runs |= {f"{name}/fold{one.fold + 1}": one for one in folds}
            else:
                self.runs[name] = run.model_copy(update={"folds": None})
        asked = any(form.folds for form in (dna, *dna.per_task.values()))
        if asked and not any(run.folds for run in self.runs.values()):
            raise SnakelmError("dna.folds: applies to unsplit tables, and every task here is split")

    def _form(self, name: str) -> TaskRun:
        own = self._dna.per_task.get(name)
        return pick(
            TaskRun, self._dna, task=name, **own.model_dump(exclude_unset=True) if own else {}
        )

    def _is_obvious(self, name: str) -> bool:
        """A folder may hold other tables too. Those are tasks only if `tasks` names them."""
        dna, place = self._dna, self._places[name]
        if place.is_dir():
            return True
        others = [*(own.file for own in dna.label.values()), *dna.analyses.regions.values()]
        is_other = place.resolve() in {Path(file).expanduser().resolve() for file in others}
        can_be_read = dna.genome or not is_bed(place)
        return (
            "/" not in name
            and not is_other
            and bool(can_be_read)
            and looks_labelled(place, self._form(name))
        )

    def _names(self) -> list[str]:
        dna = self._dna
        known = list(
            self._places or (DEMO_TASKS if dna.data == "demo://tasks" else dna.tasks or ())
        )
        if not known:
            raise SnakelmError("dna.tasks: must be set when dna.data is on the hub")
        for key in ("tasks", "per_task"):
            for task in set(getattr(dna, key) or ()) - set(known):
                raise SnakelmError(f"dna.{key}: unknown task {task}; allowed: {', '.join(known)}")
        return dna.tasks or list(filter(self._is_obvious, self._places)) or known

    def genome(self) -> dict[str, Source]:
        genome = self._dna.genome
        return {"genome": self._sources.of("dna.genome", genome)} if genome else {}

    def files_of(self, name: str) -> dict[str, Source]:
        if not self._places:
            return {"data": self._sources.of("dna.data", self._dna.data)}
        files = task_files(self._places[self.runs[name].task])
        sources = {part: self._sources.local(file) for part, file in files.items()}
        return sources | (self.genome() if any(map(is_bed, files.values())) else {})
