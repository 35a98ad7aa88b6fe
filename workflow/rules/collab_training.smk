# The reflection model.


rule fit_reflector:
    """Teach the reflection model the teacher's notes."""
    input:
        sessions=TAUGHT,
        sources=sources(collab.fit_reflector, SFT),
    output:
        model=directory(f"{SFT}/model"),
        metrics=f"{SFT}/metrics.jsonl",
        result=f"{SFT}/result.json",
    log:
        f"{LOGS}/fit_reflector/seed{{seed}}.log",
    threads: 32
    resources:
        **site.gpu_job("large", 4),
        mem_mb=240_000,
        runtime=minutes(480),
    params:
        recipe=recipe(collab.fit_reflector),
        order=order(collab.fit_reflector),
    shell:
        LAUNCH_SHARDED


rule reinforce_reflector:
    """Train the reflection model by GRPO, on a judge's scores."""
    input:
        sessions=TAUGHT,
        start=rules.fit_reflector.output.model,
        sources=sources(collab.reinforce_reflector, GRPO),
    output:
        model=directory(f"{GRPO}/model"),
        metrics=f"{GRPO}/metrics.jsonl",
        result=f"{GRPO}/result.json",
    log:
        f"{LOGS}/reinforce_reflector/seed{{seed}}.log",
    threads: 32
    resources:
        **site.gpu_job("large", 4),
        # Each rank loads the policy and its reference whole, beside eight vLLM servers.
        mem_mb=480_000,
        runtime=minutes(1440),
    params:
        recipe=recipe(collab.reinforce_reflector),
        order=order(collab.reinforce_reflector),
    shell:
        LAUNCH_SHARDED
