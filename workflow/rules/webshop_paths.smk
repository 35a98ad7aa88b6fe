# Where the webshop study's files are, and the inputs that depend on the config.
from snakelm.webshop.recipes import WebshopRecipes

with plain_errors():
    webshop = WebshopRecipes(settings.webshop, setup)

WEBSHOP = f"{RESULTS}/webshop"
SHOPPER_CHECKED = f"{WEBSHOP}/checks/{{variant}}"
SHOP = f"{WEBSHOP}/shop{{ending}}"
WARM = f"{WEBSHOP}/warm-start{{ending}}/seed{{seed}}"
TRAINED = f"{WEBSHOP}/runs/{{variant}}/{{filter}}/seed{{seed}}"
TESTED = f"{TRAINED}/test"


wildcard_constraints:
    variant=one_of(webshop.variants),
    filter=one_of(webshop.filters),
    ending=f"(?:{one_of(webshop.variant_of)})?",


def shop_index(wildcards):
    variant = wildcards.get("variant") or webshop.variant_of[wildcards.ending]
    ending = webshop.endings[webshop.shop_of[variant]]
    return f"{SHOP}/index".format(ending=ending)


def warm_model(wildcards):
    if not webshop.variants[wildcards.variant].warm_start:
        return {}
    ending = webshop.endings[webshop.warm_start_of[wildcards.variant]]
    return {"model": f"{WARM}/model".format(ending=ending, seed=wildcards.seed)}
