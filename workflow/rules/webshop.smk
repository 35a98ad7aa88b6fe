# The shop, and the agents trained in it.


rule build_shop:
    """Index the products and lay out the goals."""
    input:
        upstream("build_shop"),
    output:
        done=done("build_shop"),
    log:
        log_of("build_shop"),
    threads: 1
    resources:
        **site.cpu_job(),
        mem_mb=12_000,
        runtime=minutes(120),
    shell:
        LAUNCH


rule warm_start_shopper:
    """Imitate a scripted shopper before GRPO."""
    input:
        upstream("warm_start_shopper"),
    output:
        done=done("warm_start_shopper"),
    log:
        log_of("warm_start_shopper"),
    threads: 12
    resources:
        **site.gpu_job(1),
        mem_mb=120_000,
        runtime=minutes(240),
    shell:
        f"{LAUNCH_ON_GPUS} --sharded"


rule train_shopper:
    """Train by GRPO under one filter and seed."""
    input:
        upstream("train_shopper"),
    output:
        done=done("train_shopper"),
    log:
        log_of("train_shopper"),
    threads: 12
    resources:
        **site.gpu_job(1),
        mem_mb=120_000,
        runtime=minutes(1440),
    shell:
        f"{LAUNCH_ON_GPUS} --sharded"
