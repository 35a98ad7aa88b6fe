"""One visit to the shop: its pages as text, and the two actions."""

from snakelm.webshop.shop.catalogue import Shop
from snakelm.webshop.shop.goals import Goal
from snakelm.webshop.shop.products import Product
from snakelm.webshop.shop.score import Score, score

PAGE_SIZE = 10
BACK, PREVIOUS, NEXT, BUY = "back to search", "< prev", "next >", "buy now"
SUB_PAGES = ("description", "features", "reviews")


def parse_action(action: str) -> tuple[str, str]:
    """The verb and argument of `verb[argument]`; two empty texts if there is no such form."""
    line = action.partition("\n")[0]
    end = line.rfind("]")
    start = line.rfind("[", 1, max(end - 1, 0))
    return (line[:start], line[start + 1 : end].lower()) if start > 0 else ("", "")


class Browser:
    def __init__(self, shop: Shop, goal: Goal) -> None:
        self._shop, self.goal = shop, goal
        self.page = "search"
        self.chosen: dict[str, str] = {}
        self.score: Score | None = None
        self._results: list[int] = []
        self._page_number = 1
        self._item = 0
        self._section = ""

    @property
    def item(self) -> Product:
        return self._shop.product(self._item)

    @property
    def past_the_end(self) -> bool:
        return self.page == "results" and self._page_number > 1 and not self._listed()

    def _listed(self) -> list[int]:
        return self._results[(self._page_number - 1) * PAGE_SIZE :][:PAGE_SIZE]

    def clickables(self) -> list[str]:
        if self.page == "results":
            asins = [self._shop.product(number).asin.lower() for number in self._listed()]
            return [BACK, *[PREVIOUS] * (self._page_number > 1), NEXT, *asins]
        if self.page == "item":
            values = [value for group in self.item.options.values() for value in group]
            return list(dict.fromkeys([BACK, PREVIOUS, *SUB_PAGES, BUY, *values]))
        return [BACK, PREVIOUS] if self.page == "sub" else []

    def observation(self) -> str:
        fields = ["Instruction:", self.goal.text, "Back to Search"]
        if self.page == "search":
            fields = ["WebShop", "Instruction:", self.goal.text, "Search"]
        elif self.page == "results":
            fields.append(f"Page {self._page_number} (Total results: {len(self._results)})")
            fields += ["< Prev"] * (self._page_number > 1) + ["Next >"]
            for product in map(self._shop.product, self._listed()):
                fields += [product.asin, product.name, product.price_tag]
        elif self.page == "item":
            fields.append("< Prev")
            for name, values in self.item.options.items():
                fields += [name, *values]
            fields += [self.item.name, f"Price: {self.item.price_tag}", "Rating: N.A."]
            fields += ["Description", "Features", "Reviews", "Buy Now"]
        else:
            shown = {"description": [self.item.description], "features": self.item.bullets}
            fields += ["< Prev", *shown.get(self._section, [])]
        return " [SEP] ".join(filter(None, map(str.strip, fields)))

    def state(self) -> tuple[object, ...]:
        """Differs after an action exactly if the action had an effect."""
        listing = (self._page_number, *self._results) if self.page != "search" else ()
        return self.page, listing, tuple(self.chosen.items())

    def act(self, action: str) -> bool:
        """Carry out `action`; False if the page cannot take it."""
        verb, argument = parse_action(action)
        if verb == "search" and self.page != "done":
            self._results = self._shop.index.search(argument)
            self.page, self._page_number, self.chosen = "results", 1, {}
        elif verb == "click" and argument in self.clickables():
            self._click(argument)
        else:
            return False
        return True

    def _click(self, target: str) -> None:
        if target == BACK:
            self.page, self.chosen = "search", {}
        elif self.page == "sub":
            self.page = "item"
        elif self.page == "results" and target in (PREVIOUS, NEXT):
            self._page_number += 1 if target == NEXT else -1
        elif self.page == "results":
            listed = {self._shop.product(n).asin.lower(): n for n in self._listed()}
            self.page, self._item = "item", listed[target]
        elif target == PREVIOUS:
            self.page, self.chosen = "results", {}
        elif target in SUB_PAGES:
            self.page, self._section = "sub", target
        elif target == BUY:
            price = float(self._shop.prices[self._item])
            self.page, self.score = "done", score(self.goal, self.item, self.chosen.values(), price)
        else:
            groups = [name for name, values in self.item.options.items() if target in values]
            self.chosen[groups[-1]] = target
