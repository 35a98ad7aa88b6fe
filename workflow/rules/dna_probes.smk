# Frozen models, under a linear probe.


rule embed_task:
    """Embed each row of a task, once for each model."""
    input:
        unpack(new_encoder),
        tokens=rules.encode_task.output.tokens,
        sources=sources(dna.embed_task, EMBEDDED),
    output:
        embeddings=directory(f"{EMBEDDED}/embeddings"),
        result=f"{EMBEDDED}/result.json",
    log:
        f"{LOGS}/embed_task/{{task}}/{{model}}.log",
    group:
        packed("embed-{model}")
    threads: 1
    resources:
        **site.gpu_share(),
        mem_mb=16_000,
        runtime=minutes(60),
    params:
        recipe=recipe(dna.embed_task),
        order=order(dna.embed_task),
    shell:
        LAUNCH


rule fit_probe:
    """Fit a linear model to the embeddings."""
    input:
        unpack(new_encoder),
        tokens=rules.encode_task.output.tokens,
        embeddings=rules.embed_task.output.embeddings,
        sources=sources(dna.fit_probe, PROBE),
    output:
        **kept_model(PROBE),
        dev=f"{PROBE}/predictions-dev.csv",
        test=f"{PROBE}/predictions-test.csv",
        result=f"{PROBE}/result.json",
    log:
        f"{LOGS}/fit_probe/{{task}}/{{model}}.log",
    group:
        packed("probes")
    threads: 1
    resources:
        **site.cpu_job(),
        mem_mb=16_000,
        runtime=minutes(60),
    params:
        recipe=recipe(dna.fit_probe),
        order=order(dna.fit_probe),
    shell:
        LAUNCH
