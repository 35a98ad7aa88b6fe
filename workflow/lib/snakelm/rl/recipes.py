"""What the config says of each job of the `rl` study, which trains in a user's environment."""

import ast
from pathlib import Path

from snakelm.errors import InputError
from snakelm.rl.runs import StudyRuns
from snakelm.rl.settings import AgentRun, AgentTest, EnvironmentCheck, OwnEnvironment, Rl
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import pick
from snakelm.runtime.sources import Source, local_path, short_name


def _imported_names(file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes(), file)))
    except SyntaxError as error:
        raise InputError(file, f"not valid Python: {error.msg}", error.lineno) from None
    names = {one.name for node in nodes if isinstance(node, ast.Import) for one in node.names}
    names |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    return {name.partition(".")[0] for name in names} - {""}


def modules_beside(file: Path) -> set[Path]:
    """The Python files beside `file` that it imports, directly or not. A package counts whole."""
    found, pending = {file}, [file]
    while pending:
        for name in _imported_names(pending.pop()):
            own = {*file.parent.glob(f"{name}.py"), *file.parent.glob(f"{name}/**/*.py")} - found
            found |= own
            pending += own
    return found - {file}


class RlRecipes(StudyRuns[Rl]):
    def __init__(self, rl: Rl, setup: Setup) -> None:
        super().__init__("rl", rl, setup)
        tried = self.owners(lambda own: (own.model, pick(OwnEnvironment, own)))
        self.checked = sorted(set(tried.values()))

    def _environment(self, variant: str) -> dict[str, Source]:
        own, key = self.variants[variant], self._key(variant, "environment")
        file = local_path(key, own.environment.rpartition(":")[0])
        modules = {f"module:{one.relative_to(file.parent)}": one for one in modules_beside(file)}
        key = self._key(variant, "environment_files")
        data = {f"file:{n}": local_path(key, one) for n, one in enumerate(own.environment_files)}
        files = {"environment": file} | dict(sorted(modules.items())) | data
        return {name: self._sources.local(path) for name, path in files.items()}

    def check_environment(self, variant: str) -> Run:
        sources = self._environment(variant) | self._model(variant)
        settings = pick(EnvironmentCheck, self.variants[variant], engine=self._engine)
        return Run(variant, settings, sources)

    def train_agent(self, variant: str, filter: str, seed: str) -> Run:
        own, label = self.variants[variant], self._label(variant, filter, seed)
        return Run(
            label,
            pick(AgentRun, own, **self._filter(variant, filter), seed=seed),
            self._environment(variant) | self._model(variant),
            uses_engine=True,
            title=f"{own.class_name}-{short_name(own.model)}-{label}",
        )

    def test_agent(self, variant: str, filter: str, seed: str) -> Run:
        settings = pick(AgentTest, self.variants[variant], seed=seed)
        label = self._label(variant, filter, seed)
        return Run(label, settings, self._environment(variant), uses_engine=True)

    def tabulate_rl(self) -> Run:
        return self._table()
