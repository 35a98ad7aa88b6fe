# Where the webshop study's files are, and the inputs that depend on the config.
from snakelm.webshop.recipes import WebshopRecipes

with plain_errors():
    webshop = WebshopRecipes(settings.webshop, setup)

WEBSHOP = f"{RESULTS}/webshop"
SHOP = f"{WEBSHOP}/shop"
WARM = f"{WEBSHOP}/warm-start/seed{{seed}}"
TRAINED = f"{WEBSHOP}/runs/default/{{filter}}/seed{{seed}}"
TESTED = f"{TRAINED}/test"
SHOPPERS = {"filter": webshop.filters, "seed": settings.webshop.seeds}


wildcard_constraints:
    filter=one_of(webshop.filters),


def warm_model(wildcards):
    return {"model": f"{WARM}/model".format(**wildcards)} if settings.webshop.warm_start else {}
