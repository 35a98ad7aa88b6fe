"""The runs of an RL study: one for each variant, filter and seed."""

from collections.abc import Callable, Iterator
from typing import Any

from snakelm.errors import SnakelmError
from snakelm.rl.settings import PRESETS, Study
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import Listing, by_path_name
from snakelm.runtime.sources import Source


class StudyRuns[Settings: Study]:
    """A method takes its rule's wildcards, which are names as they stand in paths."""

    def __init__(self, study: str, section: Settings, setup: Setup) -> None:
        self._study, self._section, self._sources = study, section, setup.sources
        self._engine = setup.engine
        laid = section.with_variants()
        self._names = by_path_name(f"{study}.variants", laid)
        self.variants = {spelt: laid[name] for spelt, name in self._names.items()}
        listed = (name for variant in laid.values() for name in variant.filters)
        self.filters = by_path_name(f"{study}.filters", dict.fromkeys(listed))
        unvaried = section.model_dump(exclude={"variants"})
        same = (
            n for n, v in self.variants.items() if v.model_dump(exclude={"variants"}) == unvaried
        )
        self._unvaried = next(same, None)
        self._models: dict[str, Source] = {}

    def _key(self, variant: str, key: str) -> str:
        """Where the config sets `key` for this variant."""
        name = self._names[variant]
        is_own = key in self._section.variants.get(name, {})
        return f"{self._study}.{f'variants.{name}.' * is_own}{key}"

    def _model(self, variant: str) -> dict[str, Source]:
        if (source := self.variants[variant].model) not in self._models:
            self._models[source] = self._sources.model(self._key(variant, "model"), source)
        return {"model": self._models[source]}

    def _suffix(self, variant: str) -> str:
        """Empty for a variant that changes nothing, which so keeps the run made without any."""
        return "" if variant == self._unvaried else f"-{variant}"

    def _label(self, variant: str, filter: str, seed: str) -> str:
        return f"{self.filters[filter]}-seed{seed}{self._suffix(variant)}"

    def _filter(self, variant: str, filter: str) -> dict[str, Any]:
        name, known = self.filters[filter], PRESETS | self.variants[variant].custom_filters
        if name not in known:
            raise SnakelmError(f"{self._key(variant, 'filters')} has no filter {name}")
        return {"filter_name": name, "filter": known[name]}

    def owners(self, needs: Callable[[Settings], object]) -> dict[str, str]:
        """Variant -> the first variant with equal `needs`, whose job they all share."""
        first: dict[str, str] = {}
        return {n: first.setdefault(repr(needs(own)), n) for n, own in self.variants.items()}

    def runs(self, tested: bool = False) -> Iterator[dict[str, Any]]:
        spelling = {name: spelt for spelt, name in self.filters.items()}
        for variant, own in self.variants.items():
            for name in own.filters if own.test_episodes or not tested else ():
                yield from (
                    {"variant": variant, "filter": spelling[name], "seed": seed}
                    for seed in own.seeds
                )

    def _table(self) -> Run:
        runs = list(self.runs())
        listing = {
            "runs": runs,
            "variants": [self._names[run["variant"]] for run in runs],
            "tested": [bool(self.variants[run["variant"]].test_episodes) for run in runs],
        }
        return Run(self._study, Listing(runs=listing), stored=False)
