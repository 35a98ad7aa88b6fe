# The choice on dev, and what the chosen model is used for.


rule select_model:
    """Choose a task's model, rate and seed on dev, and export it."""
    input:
        runs=expand(f"{TUNED}/model", **SWEEP, allow_missing=True)
        + expand(f"{PROBE}/model", model=dna.probed, allow_missing=True),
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
    """Label new sequences, or score variants, with a task's selected model."""
    input:
        unpack(selected_for_labelling),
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


rule explain_model:
    """Score each base of a few test sequences, by mutating it."""
    input:
        model=rules.select_model.output.model,
        task=rules.read_task.output.tables,
        sources=sources(dna.explain_model, EXPLAINED),
    output:
        table=f"{EXPLAINED}/mutagenesis.csv",
        result=f"{EXPLAINED}/result.json",
    log:
        f"{LOGS}/explain_model/{{task}}.log",
    group:
        packed("explain")
    threads: 1
    resources:
        **site.gpu_share(),
        mem_mb=10_000,
        runtime=minutes(30),
    params:
        recipe=recipe(dna.explain_model),
        order=order(dna.explain_model),
    shell:
        LAUNCH
