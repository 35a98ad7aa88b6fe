# Fine-tuning, and the choice on dev.


rule finetune_encoder:
    """Fine-tune one model on one task, at one rate and seed."""
    input:
        unpack(new_encoder),
        tokens=rules.encode_task.output.tokens,
        sources=sources(dna.finetune_encoder, TUNED),
    output:
        **({"model": directory(f"{TUNED}/model")} if settings.dna.keep_models else {}),
        dev=f"{TUNED}/predictions-dev.csv",
        test=f"{TUNED}/predictions-test.csv",
        result=f"{TUNED}/result.json",
    log:
        f"{LOGS}/finetune_encoder/{{task}}/{{model}}/lr{{rate}}-seed{{seed}}.log",
    group:
        packed("finetune-{model}")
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


rule select_model:
    """Choose a task's model, rate and seed on dev."""
    input:
        runs=expand(f"{TUNED}/model", **SWEEP, allow_missing=True),
        sources=sources(dna.select_model, SELECTED),
    output:
        model=directory(f"{SELECTED}/model"),
        result=f"{SELECTED}/result.json",
    log:
        f"{LOGS}/select_model/{{task}}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=1_000,
        runtime=minutes(5),
    params:
        recipe=recipe(dna.select_model),
        order=order(dna.select_model),
    shell:
        LAUNCH


rule label_sequences:
    """Label new sequences with a task's selected model."""
    input:
        model=selected_for_labelling,
        sources=sources(dna.label_sequences, LABELLED),
    output:
        table=f"{LABELLED}.csv",
        result=f"{LABELLED}/result.json",
    log:
        f"{LOGS}/label_sequences/{{name}}.log",
    wildcard_constraints:
        name=one_of(dna.labelled),
    threads: 2
    resources:
        **site.gpu_job("small", 1),
        mem_mb=16_000,
        runtime=minutes(60),
    params:
        recipe=recipe(dna.label_sequences),
        order=order(dna.label_sequences),
    shell:
        LAUNCH_ON_GPUS
