"""What the config says of each webshop rule's job. A method takes its rule's wildcards."""

from snakelm.rl.runs import StudyRuns
from snakelm.rl.settings import PolicyCheck
from snakelm.runtime.prompts import read_prompts
from snakelm.runtime.recipe import Run, Setup
from snakelm.runtime.settings import pick
from snakelm.runtime.sources import short_name
from snakelm.webshop.settings import (
    PROMPT_FIELDS,
    Catalogue,
    Episodes,
    ShopRun,
    ShopTest,
    WarmStartRun,
    Webshop,
)

NAME_SUFFIXES = {"topp09": "topp09-linear", "topp095": "topp095-linear"}
SHOP_FILES = ("products", "attributes", "human_goals")


def _shop(own: Webshop) -> object:
    return pick(Catalogue, own), [getattr(own, key) for key in SHOP_FILES]


def _warm_start(own: Webshop) -> object:
    return _shop(own), pick(Episodes, own), own.warm_start, own.model, own.prompts


class WebshopRecipes(StudyRuns[Webshop]):
    def __init__(self, webshop: Webshop, setup: Setup) -> None:
        super().__init__("webshop", webshop, setup)
        self._prompts = {
            name: read_prompts("webshop", own.prompts, PROMPT_FIELDS)
            for name, own in self.variants.items()
        }
        self.checked = sorted({*self.owners(lambda own: (own.model, own.context)).values()})
        self.shop_of, self.warm_start_of = self.owners(_shop), self.owners(_warm_start)
        # The first variant's shop and warm start have folders with no variant in their names.
        self.endings = {name: f"-{name}" * bool(n) for n, name in enumerate(self.variants)}
        self.variant_of = {ending: name for name, ending in self.endings.items()}

    def check_shopper(self, variant: str) -> Run:
        settings = pick(PolicyCheck, self.variants[variant], engine=self._engine)
        return Run(variant, settings, self._model(variant))

    def build_shop(self, ending: str) -> Run:
        own = self.variants[variant := self.variant_of[ending]]
        files = {
            key: self._sources.of(self._key(variant, key), source)
            for key in SHOP_FILES
            if (source := getattr(own, key))
        }
        return Run("shop", pick(Catalogue, own), files)

    def warm_start_shopper(self, ending: str, seed: str) -> Run:
        own = self.variants[variant := self.variant_of[ending]]
        return Run(
            f"seed{seed}",
            pick(WarmStartRun, own, prompts=self._prompts[variant], seed=seed),
            self._model(variant),
            on_device=True,
            project="main_webshop",
            title=f"webshop-SFT-{short_name(own.model)}-seed{seed}{ending}",
        )

    def train_shopper(self, variant: str, filter: str, seed: str) -> Run:
        own, name = self.variants[variant], self.filters[filter]
        fixed = {"model_name": short_name(own.model), "prompts": self._prompts[variant]}
        title = (
            f"webshop-release-GRPO-{NAME_SUFFIXES.get(name, name)}-{fixed['model_name']}"
            f"-{own.groups}x{own.group_size}{f'-seed{seed}' if int(seed) else ''}"
        )
        return Run(
            self._label(variant, filter, seed),
            pick(ShopRun, own, **self._filter(variant, filter), **fixed, seed=seed),
            {} if own.warm_start else self._model(variant),
            uses_engine=True,
            project="main_webshop",
            title=title + self._suffix(variant),
        )

    def test_shopper(self, variant: str, filter: str, seed: str) -> Run:
        settings = pick(ShopTest, self.variants[variant], prompts=self._prompts[variant], seed=seed)
        return Run(self._label(variant, filter, seed), settings, uses_engine=True)

    def tabulate_webshop(self) -> Run:
        return self._table()
