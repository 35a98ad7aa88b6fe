# Where the collab study's files are, and the inputs that depend on the config.
from snakelm.collab.recipes import CollabRecipes
from snakelm.collab.settings.roles import DEFAULT_AGENT

with plain_errors():
    collab = CollabRecipes(settings.collab, setup)

SAMPLE = f"{RESULTS}/collab/samples/{{sample}}"
EVALUATED = f"{SAMPLE}/sample".format(sample="evaluation")
CODE_TASKS = f"{RESULTS}/collab/code-tasks"
PLAYED = f"{RESULTS}/collab/runs/{{agent}}/{{method}}/seed{{seed}}"
REFLECTOR = f"{RESULTS}/collab/reflector/seed{{seed}}"
PLAYERS = [(agent, method) for agent in collab.agents for method in collab.methods]
PLAYERS += [(DEFAULT_AGENT, "teacher")] * collab.trains
with plain_errors():
    BY_URL = [pair for pair in PLAYERS if collab.is_by_url(*pair)]
TAUGHT = f"{PLAYED}/sessions.jsonl".replace("{agent}/{method}", f"{DEFAULT_AGENT}/teacher")
SFT = f"{REFLECTOR}/sft"
GRPO = f"{REFLECTOR}/grpo"
BY_RULES = f"{PLAYED}/by-rules"
JUDGED = f"{PLAYED}/judged"
COLLAB = f"{RESULTS}/collab"
EVALUATIONS = {"agent": collab.agents, "method": collab.methods, "seed": settings.collab.seeds}


def one_pair_of(pairs):
    """For the `agent` wildcard, which looks ahead to the method."""
    return (
        "|".join(f"{re.escape(agent)}(?=/{re.escape(method)}/)" for agent, method in pairs)
        or "(?!)"
    )


def used_in_evaluation(wildcards):
    return {"exclude": EVALUATED} if wildcards.sample == "training" else {}


def sample_and_reflector(wildcards):
    if wildcards.method == "teacher":
        return {"sample": f"{SAMPLE}/sample".format(sample="training")}
    trained = {"model:trained-reflector": f"{REFLECTOR}/grpo/model".format(**wildcards)}
    uses_it = wildcards.method == "reflection_grpo" and collab.trains
    return {"sample": EVALUATED} | (trained if uses_it else {})
