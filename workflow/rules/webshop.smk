# The shop, and the agents trained in it.


include: "webshop_paths.smk"


rule build_shop:
    """Index the products and lay out the goals."""
    input:
        sources=sources(webshop.build_shop, SHOP),
    output:
        shop=directory(f"{SHOP}/index"),
        result=f"{SHOP}/result.json",
    log:
        f"{LOGS}/build_shop.log",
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
        shop=rules.build_shop.output.shop,
        sources=sources(webshop.warm_start_shopper, WARM),
    output:
        model=directory(f"{WARM}/model"),
        metrics=f"{WARM}/metrics.jsonl",
        result=f"{WARM}/result.json",
    log:
        f"{LOGS}/warm_start_shopper/seed{{seed}}.log",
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
    """Train by GRPO under one filter and seed."""
    input:
        unpack(warm_model),
        shop=rules.build_shop.output.shop,
        sources=sources(webshop.train_shopper, TRAINED),
    output:
        model=directory(f"{TRAINED}/model"),
        episodes=directory(f"{TRAINED}/episodes"),
        metrics=f"{TRAINED}/metrics.jsonl",
        steps=f"{TRAINED}/train.log",
        line=f"{TRAINED}/train.result",
        result=f"{TRAINED}/result.json",
    log:
        f"{LOGS}/train_shopper/{{filter}}-seed{{seed}}.log",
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
        shop=rules.build_shop.output.shop,
        model=rules.train_shopper.output.model,
        sources=sources(webshop.test_shopper, TESTED),
    output:
        episodes=f"{TESTED}/episodes.jsonl",
        result=f"{TESTED}/result.json",
    log:
        f"{LOGS}/test_shopper/{{filter}}-seed{{seed}}.log",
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
    """A row per filter and seed."""
    input:
        runs=expand(rules.train_shopper.output.result, **SHOPPERS),
        tests=expand(rules.test_shopper.output.episodes, **SHOPPERS)
        * bool(settings.webshop.test_episodes),
        wait_for=expand(rules.train_shopper.output, **SHOPPERS),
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
