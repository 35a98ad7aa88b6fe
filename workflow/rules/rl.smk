# Agents trained in a user's own environment.
from snakelm.rl.recipes import RlRecipes

with plain_errors():
    agents = RlRecipes(settings.rl, setup)

RL = f"{RESULTS}/rl"
ENVIRONMENT_CHECKED = f"{RL}/checks/{{variant}}"
AGENT = f"{RL}/runs/{{variant}}/{{filter}}/seed{{seed}}"
AGENT_NAMES = {"variant": one_of(agents.variants), "filter": one_of(agents.filters)}


rule check_environment:
    """Try the environment and read the model's config, before anything is queued."""
    input:
        sources=sources(agents.check_environment, ENVIRONMENT_CHECKED),
    output:
        result=f"{ENVIRONMENT_CHECKED}/result.json",
    log:
        f"{LOGS}/check_environment/{{variant}}.log",
    wildcard_constraints:
        **AGENT_NAMES,
    localrule: True
    threads: 1
    resources:
        mem_mb=4_000,
        runtime=minutes(10),
    params:
        recipe=recipe(agents.check_environment),
        order=order(agents.check_environment),
    shell:
        LAUNCH


rule train_agent:
    """Train by GRPO under one variant, filter and seed."""
    input:
        sources=sources(agents.train_agent, AGENT),
    output:
        model=directory(f"{AGENT}/model"),
        episodes=directory(f"{AGENT}/episodes"),
        metrics=f"{AGENT}/metrics.jsonl",
        result=f"{AGENT}/result.json",
    log:
        f"{LOGS}/train_agent/{{variant}}/{{filter}}-seed{{seed}}.log",
    wildcard_constraints:
        **AGENT_NAMES,
    threads: 12
    resources:
        **site.gpu_job("large", 1),
        mem_mb=120_000,
        runtime=minutes(1440),
    params:
        recipe=recipe(agents.train_agent),
        order=order(agents.train_agent),
    shell:
        LAUNCH_SHARDED


rule test_agent:
    """Play the test seeds with the weights that validated best."""
    input:
        model=rules.train_agent.output.model,
        sources=sources(agents.test_agent, f"{AGENT}/test"),
    output:
        episodes=f"{AGENT}/test/episodes.jsonl",
        result=f"{AGENT}/test/result.json",
    log:
        f"{LOGS}/test_agent/{{variant}}/{{filter}}-seed{{seed}}.log",
    wildcard_constraints:
        **AGENT_NAMES,
    threads: 8
    resources:
        **site.gpu_job("small", 1),
        mem_mb=60_000,
        runtime=minutes(60),
    params:
        recipe=recipe(agents.test_agent),
        order=order(agents.test_agent),
    shell:
        LAUNCH_ON_GPUS


rule tabulate_rl:
    """A row per variant, filter and seed."""
    input:
        runs=for_each(agents.runs(), rules.train_agent.output.result),
        tests=for_each(agents.runs(tested=True), rules.test_agent.output.episodes),
        wait_for=for_each(agents.runs(), *rules.train_agent.output)
        + expand(rules.check_environment.output, variant=agents.checked),
        sources=sources(agents.tabulate_rl, RL),
    output:
        **tables("rl", "runs", "curves", "filters", "comparisons"),
        **figures("rl", "steps", "cost"),
        examples=f"{RL}/examples.json",
        result=f"{RL}/result.json",
    log:
        f"{LOGS}/tabulate_rl.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=4_000,
        runtime=minutes(10),
    params:
        recipe=recipe(agents.tabulate_rl),
        order=order(agents.tabulate_rl),
    shell:
        LAUNCH


rule rl:
    """Train an agent in the config's own environment."""
    input:
        rules.tabulate_rl.output,
