# Where the dna study's files are, and the inputs that depend on the config.
from snakelm.dna.recipes import DnaRecipes

with plain_errors():
    dna = DnaRecipes(settings.dna, setup)

TASK = f"{RESULTS}/dna/tasks/{{task}}"
ENCODED = f"{RESULTS}/dna/encoded/{{task}}/{{model}}"
TOKENIZER = f"{RESULTS}/dna/tokenizers/{{model}}"
PRETRAINED = f"{RESULTS}/dna/pretrained/{{model}}"
CHECKED = f"{RESULTS}/dna/checked"
STRATA = f"{RESULTS}/dna/strata"
MERGES = f"{RESULTS}/dna/merges/{{pool}}"
CORPUS = f"{RESULTS}/dna/corpora/{{model}}"
TUNED = f"{RESULTS}/dna/runs/{{task}}/{{arm}}/lr{{rate}}/seed{{seed}}"
EMBEDDED = f"{RESULTS}/dna/embedded/{{task}}/{{model}}"
PROBE = f"{RESULTS}/dna/probes/{{task}}/{{model}}"
EXPLAINED = f"{RESULTS}/dna/explained/{{task}}"
BASELINES = f"{RESULTS}/dna/baselines/{{task}}"
SELECTED = f"{RESULTS}/dna/selected/{{task}}"
LABELLED = f"{RESULTS}/dna/labelled/{{name}}"
SWEEP = {"arm": dna.tuned, "rate": dna.rates, "seed": settings.dna.seeds}
DNA = f"{RESULTS}/dna"
ANALYSES = f"{DNA}/analyses"


def new_tokenizer(wildcards):
    is_new = dna.models[wildcards.model].tokenizer
    return {"tokenizer": f"{TOKENIZER}/tokenizer.json".format(**wildcards)} if is_new else {}


def model_of(wildcards):
    return wildcards.get("model") or dna.tuned[wildcards.arm][0]


def new_encoder(wildcards):
    model = model_of(wildcards)
    return (
        {"model": f"{PRETRAINED}/model".format(model=model)}
        if dna.models[model].pretraining
        else {}
    )


def tokens_of_arm(wildcards):
    return f"{ENCODED}/tokens".format(task=wildcards.task, model=model_of(wildcards))


def kept_model(folder):
    return {"model": directory(f"{folder}/model")} if settings.dna.keep_models else {}


def strata_of_pool(wildcards):
    return {} if wildcards.pool == "genome" else {"strata": f"{STRATA}/regions.csv"}


def merges_of_pools(wildcards):
    pools = dna.models[wildcards.model].tokenizer.pools
    return {pool: f"{MERGES}/tokenizer.json".format(pool=pool) for pool in pools}


def selected_for_labelling(wildcards):
    task = dna.task_to_label(wildcards.name)
    return {
        "model": f"{SELECTED}/model".format(task=task),
        "task": f"{TASK}/tables".format(task=task),
    }


def analysed_by_rules(wildcards):
    files = {
        f"tokenizer:{name}": f"{TOKENIZER}/tokenizer.json".format(model=name)
        for name in dna.analysed
        if dna.models[name].tokenizer
    }
    return files | ({"strata": f"{STRATA}/regions.csv"} if settings.dna.phylop else {})
