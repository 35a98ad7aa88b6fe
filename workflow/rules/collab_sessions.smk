# Simulated users, in conversation with an agent.


rule draw_sample:
    """Choose the profiles and problems."""
    input:
        unpack(used_in_evaluation),
        sources=sources(collab.draw_sample, SAMPLE),
    output:
        sample=directory(f"{SAMPLE}/sample"),
        result=f"{SAMPLE}/result.json",
    log:
        f"{LOGS}/draw_sample/{{sample}}.log",
    wildcard_constraints:
        sample="evaluation|training",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(10),
    params:
        recipe=recipe(collab.draw_sample),
        order=order(collab.draw_sample),
    shell:
        LAUNCH


rule check_code_tasks:
    """Find the code tasks that cannot be graded, before any session."""
    input:
        sample=EVALUATED,
        sources=sources(collab.check_code_tasks, CODE_TASKS),
    output:
        excluded=f"{CODE_TASKS}/excluded.json",
        result=f"{CODE_TASKS}/result.json",
    log:
        f"{LOGS}/check_code_tasks.log",
    localrule: True
    threads: 4
    resources:
        mem_mb=8_000,
        runtime=minutes(60),
    params:
        recipe=recipe(collab.check_code_tasks),
        order=order(collab.check_code_tasks),
    shell:
        LAUNCH


rule run_sessions:
    """Play every session of one agent and method."""
    input:
        unpack(sample_and_reflector),
        sources=sources(collab.run_sessions, PLAYED),
    output:
        sessions=f"{PLAYED}/sessions.jsonl",
        result=f"{PLAYED}/result.json",
    log:
        f"{LOGS}/run_sessions/{{agent}}/{{method}}/seed{{seed}}.log",
    wildcard_constraints:
        agent=one_pair_of(sorted(set(PLAYERS) - set(BY_URL))),
        method="[^/]+",
    threads: 32
    resources:
        **site.gpu_job("large", 4),
        mem_mb=240_000,
        runtime=minutes(1440),
    params:
        recipe=recipe(collab.run_sessions),
        order=order(collab.run_sessions),
    shell:
        LAUNCH_ON_GPUS


# Servers that are already running take no GPU.
use rule run_sessions as run_sessions_by_url with:
    wildcard_constraints:
        agent=one_pair_of(BY_URL),
        method="[^/]+",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        gpu=0,
