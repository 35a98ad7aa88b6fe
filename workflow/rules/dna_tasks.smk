# From task tables to token ids. These run on the submitting host, so that errors come first.


rule read_task:
    """Store a task's three splits, with labels as numbers."""
    input:
        sources=sources(dna.read_task, TASK),
    output:
        tables=directory(f"{TASK}/tables"),
        result=f"{TASK}/result.json",
    log:
        f"{LOGS}/read_task/{{task}}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(10),
    params:
        recipe=recipe(dna.read_task),
        order=order(dna.read_task),
    shell:
        LAUNCH


rule encode_task:
    """Tokenise a task once, for all rates and seeds of one model."""
    input:
        unpack(new_tokenizer),
        unpack(new_encoder),
        task=rules.read_task.output.tables,
        sources=sources(dna.encode_task, ENCODED),
    output:
        tokens=directory(f"{ENCODED}/tokens"),
        result=f"{ENCODED}/result.json",
    log:
        f"{LOGS}/encode_task/{{task}}/{{model}}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(10),
    params:
        recipe=recipe(dna.encode_task),
        order=order(dna.encode_task),
    shell:
        LAUNCH


rule check_tasks:
    """Check every task, and each given model and tokenizer. No job is queued before this."""
    input:
        sources=sources(dna.check_tasks, CHECKED),
    output:
        table=f"{CHECKED}/tasks.csv",
        result=f"{CHECKED}/result.json",
    log:
        f"{LOGS}/check_tasks.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(60),
    params:
        recipe=recipe(dna.check_tasks),
        order=order(dna.check_tasks),
    shell:
        LAUNCH
