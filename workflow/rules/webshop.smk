# The shop, and the agents trained in it.


include: "webshop_paths.smk"


rule check_shopper:
    """Read the model's config and chat template, before anything is queued."""
    input:
        sources=sources(webshop.check_shopper, SHOPPER_CHECKED),
    output:
        result=f"{SHOPPER_CHECKED}/result.json",
    log:
        f"{LOGS}/check_shopper/{{variant}}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(10),
    params:
        recipe=recipe(webshop.check_shopper),
        order=order(webshop.check_shopper),
    shell:
        LAUNCH


rule build_shop:
    """Index the products and lay out the goals."""
    input:
        sources=sources(webshop.build_shop, SHOP),
    output:
        shop=directory(f"{SHOP}/index"),
        result=f"{SHOP}/result.json",
    log:
        f"{LOGS}/build_shop{{ending}}.log",
    threads: 1
    resources:
        **site.cpu_job(),
        mem_mb=12_000,
        runtime=minutes(120),
    params:
        recipe=recipe(webshop.build_shop),
        order=order(webshop.build_shop),
    shell:
        LAUNCH


rule warm_start_shopper:
    """Imitate a scripted shopper before GRPO."""
    input:
        shop=shop_index,
        sources=sources(webshop.warm_start_shopper, WARM),
    output:
        model=directory(f"{WARM}/model"),
        metrics=f"{WARM}/metrics.jsonl",
        result=f"{WARM}/result.json",
    log:
        f"{LOGS}/warm_start_shopper/seed{{seed}}{{ending}}.log",
    threads: 12
    resources:
        **site.gpu_job("large", 1),
        mem_mb=120_000,
        runtime=minutes(240),
    params:
        recipe=recipe(webshop.warm_start_shopper),
        order=order(webshop.warm_start_shopper),
    shell:
        LAUNCH_SHARDED


rule train_shopper:
    """Train by GRPO under one variant, filter and seed."""
    input:
        unpack(warm_model),
        shop=shop_index,
        sources=sources(webshop.train_shopper, TRAINED),
    output:
        model=directory(f"{TRAINED}/model"),
        episodes=directory(f"{TRAINED}/episodes"),
        metrics=f"{TRAINED}/metrics.jsonl",
        steps=f"{TRAINED}/train.log",
        line=f"{TRAINED}/train.result",
        result=f"{TRAINED}/result.json",
    log:
        f"{LOGS}/train_shopper/{{variant}}/{{filter}}-seed{{seed}}.log",
    threads: 12
    resources:
        **site.gpu_job("large", 1),
        mem_mb=120_000,
        runtime=minutes(1440),
    params:
        recipe=recipe(webshop.train_shopper),
        order=order(webshop.train_shopper),
    shell:
        LAUNCH_SHARDED


rule test_shopper:
    """Play the test goals with the weights that validated best."""
    input:
        shop=shop_index,
        model=rules.train_shopper.output.model,
        sources=sources(webshop.test_shopper, TESTED),
    output:
        episodes=f"{TESTED}/episodes.jsonl",
        result=f"{TESTED}/result.json",
    log:
        f"{LOGS}/test_shopper/{{variant}}/{{filter}}-seed{{seed}}.log",
    threads: 8
    resources:
        **site.gpu_job("small", 1),
        mem_mb=60_000,
        runtime=minutes(60),
    params:
        recipe=recipe(webshop.test_shopper),
        order=order(webshop.test_shopper),
    shell:
        LAUNCH_ON_GPUS


rule tabulate_webshop:
    """A row per variant, filter and seed."""
    input:
        runs=for_each(webshop.runs(), rules.train_shopper.output.result),
        tests=for_each(webshop.runs(tested=True), rules.test_shopper.output.episodes),
        wait_for=for_each(webshop.runs(), *rules.train_shopper.output)
        + expand(rules.check_shopper.output, variant=webshop.checked),
        sources=sources(webshop.tabulate_webshop, WEBSHOP),
    output:
        **tables("webshop", "runs", "curves", "filters", "comparisons"),
        **figures("webshop", "steps", "cost"),
        examples=f"{WEBSHOP}/examples.json",
        result=f"{WEBSHOP}/result.json",
    log:
        f"{LOGS}/tabulate_webshop.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=4_000,
        runtime=minutes(10),
    params:
        recipe=recipe(webshop.tabulate_webshop),
        order=order(webshop.tabulate_webshop),
    shell:
        LAUNCH


rule webshop:
    """Train a shopping agent under each rollout filter."""
    input:
        rules.tabulate_webshop.output,
