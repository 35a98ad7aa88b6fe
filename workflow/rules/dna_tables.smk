# The dna study's tables and figure.


rule analyse_tokens:
    """Describe what each tokenizer makes of motifs, regions and conserved sequence."""
    input:
        unpack(analysed_by_rules),
        sources=sources(dna.analyse_tokens, ANALYSES),
    output:
        **tables("dna", *dna.analysis_tables),
        result=f"{ANALYSES}/result.json",
    log:
        f"{LOGS}/analyse_tokens.log",
    threads: 4
    resources:
        **site.cpu_job(),
        mem_mb=8_000,
        runtime=minutes(240),
    params:
        recipe=recipe(dna.analyse_tokens),
        order=order(dna.analyse_tokens),
    shell:
        LAUNCH


rule tabulate_dna:
    """A row per fine-tuning run, and the comparison of the models."""
    input:
        runs=expand(rules.finetune_encoder.output.result, task=dna.tasks, **SWEEP)
        + expand(rules.fit_probe.output.result, task=dna.tasks, model=dna.probed),
        explained=expand(rules.explain_model.output.table, task=dna.explained),
        encoded=expand(rules.encode_task.output.result, task=dna.tasks, model=dna.models),
        baselines=expand(rules.score_baselines.output.result, task=dna.tasks)
        * settings.dna.baselines,
        analyses=[*rules.analyse_tokens.output] * bool(dna.analysis_tables),
        labelled=expand(rules.label_sequences.output.result, name=dna.labelled),
        tasks=f"{CHECKED}/result.json",
        sources=sources(dna.tabulate_dna, DNA),
    output:
        **tables("dna", "runs", "summary", "models", "comparisons", "data_checks"),
        **figures("dna", "tasks", *["mutagenesis"] * bool(dna.explained)),
        result=f"{DNA}/result.json",
    log:
        f"{LOGS}/tabulate_dna.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=4_000,
        runtime=minutes(10),
    params:
        recipe=recipe(dna.tabulate_dna),
        order=order(dna.tabulate_dna),
    shell:
        LAUNCH
