# Where the collab study's files are, and the inputs that depend on the config.
from snakelm.collab.recipes import CollabRecipes

with plain_errors():
    collab = CollabRecipes(settings.collab, setup)

SAMPLE = f"{RESULTS}/collab/samples/{{sample}}"
EVALUATED = f"{SAMPLE}/sample".format(sample="evaluation")
CODE_TASKS = f"{RESULTS}/collab/code-tasks"
PLAYED = f"{RESULTS}/collab/runs/default/{{method}}/seed{{seed}}"
REFLECTOR = f"{RESULTS}/collab/reflector/seed{{seed}}"
PLAYERS = [*collab.methods, *["teacher"] * collab.trains]
with plain_errors():
    BY_URL = [method for method in PLAYERS if collab.is_by_url(method)]
TAUGHT = f"{PLAYED}/sessions.jsonl".replace("{method}", "teacher")
SFT = f"{REFLECTOR}/sft"
GRPO = f"{REFLECTOR}/grpo"
BY_RULES = f"{PLAYED}/by-rules"
JUDGED = f"{PLAYED}/judged"
COLLAB = f"{RESULTS}/collab"
EVALUATIONS = {"method": collab.methods, "seed": settings.collab.seeds}


def used_in_evaluation(wildcards):
    return {"exclude": EVALUATED} if wildcards.sample == "training" else {}


def sample_and_reflector(wildcards):
    if wildcards.method == "teacher":
        return {"sample": f"{SAMPLE}/sample".format(sample="training")}
    trained = {"model:trained-reflector": f"{REFLECTOR}/grpo/model".format(**wildcards)}
    uses_it = wildcards.method == "reflection_grpo" and collab.trains
    return {"sample": EVALUATED} | (trained if uses_it else {})
