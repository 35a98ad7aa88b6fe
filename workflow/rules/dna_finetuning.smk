# Fine-tuning, and the baselines that it should beat.


rule finetune_encoder:
    """Fine-tune one model on one task, at one rate and seed."""
    input:
        unpack(new_encoder),
        tokens=tokens_of_arm,
        sources=sources(dna.finetune_encoder, TUNED),
    output:
        **kept_model(TUNED),
        dev=f"{TUNED}/predictions-dev.csv",
        test=f"{TUNED}/predictions-test.csv",
        result=f"{TUNED}/result.json",
    log:
        f"{LOGS}/finetune_encoder/{{task}}/{{arm}}/lr{{rate}}-seed{{seed}}.log",
    group:
        packed("finetune-{arm}")
    threads: 1
    resources:
        **site.gpu_share(),
        mem_mb=10_000,
        runtime=minutes(30),
    params:
        recipe=recipe(dna.finetune_encoder),
        order=order(dna.finetune_encoder),
    shell:
        LAUNCH


rule score_baselines:
    """Score a task by k-mer counts, and by length alone."""
    input:
        task=rules.read_task.output.tables,
        sources=sources(dna.score_baselines, BASELINES),
    output:
        result=f"{BASELINES}/result.json",
    log:
        f"{LOGS}/score_baselines/{{task}}.log",
    group:
        packed("baselines")
    threads: 1
    resources:
        **site.cpu_job(),
        mem_mb=4_000,
        runtime=minutes(60),
    params:
        recipe=recipe(dna.score_baselines),
        order=order(dna.score_baselines),
    shell:
        LAUNCH
