# Inputs that the workflow fetches or makes. They run on the submitting host: jobs are offline.


rule download_source:
    """Fetch a model or data files from the hub."""
    input:
        upstream("download_source"),
    output:
        done=done("download_source"),
    log:
        log_of("download_source"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(120),
    shell:
        f"{LAUNCH} --online"


rule download_url:
    """Fetch one file by its URL."""
    input:
        upstream("download_url"),
    output:
        done=done("download_url"),
    log:
        log_of("download_url"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(120),
    shell:
        LAUNCH


rule generate_dna:
    """Make the demo's genome, and tasks with planted motifs."""
    input:
        upstream("generate_dna"),
    output:
        done=done("generate_dna"),
    log:
        log_of("generate_dna"),
    localrule: True
    threads: 1
    resources:
        mem_mb=1_000,
        runtime=minutes(5),
    shell:
        LAUNCH


rule generate_problems:
    """Make the demo's arithmetic problems."""
    input:
        upstream("generate_problems"),
    output:
        done=done("generate_problems"),
    log:
        log_of("generate_problems"),
    localrule: True
    threads: 1
    resources:
        mem_mb=1_000,
        runtime=minutes(5),
    shell:
        LAUNCH


rule generate_shop:
    """Make the demo's products."""
    input:
        upstream("generate_shop"),
    output:
        done=done("generate_shop"),
    log:
        log_of("generate_shop"),
    localrule: True
    threads: 1
    resources:
        mem_mb=1_000,
        runtime=minutes(5),
    shell:
        LAUNCH


rule generate_model:
    """Make a tiny chat model with random weights."""
    input:
        upstream("generate_model"),
    output:
        done=done("generate_model"),
    log:
        log_of("generate_model"),
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(5),
    shell:
        LAUNCH
