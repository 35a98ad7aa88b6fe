"""What the config says of each webshop rule's job. A method takes its rule's wildcards."""

from functools import cached_property

from snakelm.rl.settings import PRESETS
from snakelm.runtime.prompts import read_prompts
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import Listing, by_path_name, pick
from snakelm.runtime.sources import Source, short_name
from snakelm.webshop.settings import (
    PROMPT_FIELDS,
    Catalogue,
    ShopRun,
    TestRun,
    WarmStartRun,
    Webshop,
)

NAME_SUFFIXES = {"topp09": "topp09-linear", "topp095": "topp095-linear"}


class WebshopRecipes:
    def __init__(self, webshop: Webshop, setup: Setup) -> None:
        self.webshop, self._sources = webshop, setup.sources
        self.filters = by_path_name("webshop.filters", webshop.filters)
        self._prompts = read_prompts("webshop", webshop.prompts, PROMPT_FIELDS)
        self._model_name = short_name(webshop.model)

    @cached_property
    def _base(self) -> dict[str, Source]:
        return {"model": self._sources.model("webshop.model", self.webshop.model)}

    def build_shop(self) -> Run:
        files = {
            key: self._sources.of(f"webshop.{key}", source)
            for key in ("products", "attributes", "human_goals")
            if (source := getattr(self.webshop, key))
        }
        return Run("shop", pick(Catalogue, self.webshop), files)

    def warm_start_shopper(self, seed: str) -> Run:
        return Run(
            f"seed{seed}",
            pick(WarmStartRun, self.webshop, prompts=self._prompts, seed=seed),
            self._base,
            on_device=True,
            project="main_webshop",
            title=f"webshop-SFT-{self._model_name}-seed{seed}",
        )

    def train_shopper(self, filter: str, seed: str) -> Run:
        webshop, name = self.webshop, self.filters[filter]
        rule = {"filter_name": name, "filter": (PRESETS | webshop.custom_filters)[name]}
        fixed = {"model_name": self._model_name, "prompts": self._prompts, "seed": seed}
        title = (
            f"webshop-release-GRPO-{NAME_SUFFIXES.get(name, name)}-{self._model_name}"
            f"-{webshop.groups}x{webshop.group_size}{f'-seed{seed}' if int(seed) else ''}"
        )
        return Run(
            f"{name}-seed{seed}",
            pick(ShopRun, webshop, **rule, **fixed),
            {} if webshop.warm_start else self._base,
            uses_engine=True,
            project="main_webshop",
            title=title,
        )

    def test_shopper(self, filter: str, seed: str) -> Run:
        settings = pick(TestRun, self.webshop, prompts=self._prompts, seed=seed)
        return Run(f"{self.filters[filter]}-seed{seed}", settings, uses_engine=True)

    def tabulate_webshop(self) -> Run:
        runs = {"filters": list(self.filters), "seeds": self.webshop.seeds}
        listing = Listing(runs=runs | {"tested": bool(self.webshop.test_episodes)})
        return Run("webshop", listing, stored=False)
