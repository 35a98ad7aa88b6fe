# Inputs that the workflow fetches or makes. They run on the submitting host: jobs are offline.


include: "sources_paths.smk"


rule download_source:
    """Fetch a model or data files from the hub."""
    input:
        sources=sources(download_source, HUB),
    output:
        files=directory(f"{HUB}/files"),
        result=f"{HUB}/result.json",
    log:
        f"{LOGS}/download_source/{{repo_type}}s/{{repo}}/{{revision}}{{path}}.log",
    wildcard_constraints:
        repo_type="model|dataset",
        repo="[^/]+/[^/]+",
        revision="[^/]+",
        path="(/.+)?",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(120),
    params:
        recipe=recipe(download_source),
        order=order(download_source),
    shell:
        f"{LAUNCH} --online"


rule download_url:
    """Fetch one file by its URL."""
    input:
        sources=sources(download_url, URL),
    output:
        files=directory(f"{URL}/files"),
        result=f"{URL}/result.json",
    log:
        f"{LOGS}/download_url/{{file}}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(120),
    params:
        recipe=recipe(download_url),
        order=order(download_url),
    shell:
        LAUNCH


rule generate_dna:
    """Make the demo's genome, and tasks with planted motifs."""
    input:
        sources=sources(demo("generate_dna"), f"{DEMO}/dna"),
    output:
        files=directory(f"{DEMO}/dna/files"),
        result=f"{DEMO}/dna/result.json",
    log:
        f"{LOGS}/generate_dna.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(5),
    params:
        recipe=recipe(demo("generate_dna")),
        order=order(demo("generate_dna")),
    shell:
        LAUNCH


rule generate_problems:
    """Make the demo's arithmetic problems."""
    input:
        sources=sources(demo("generate_problems"), f"{DEMO}/problems"),
    output:
        files=directory(f"{DEMO}/problems/files"),
        result=f"{DEMO}/problems/result.json",
    log:
        f"{LOGS}/generate_problems.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(5),
    params:
        recipe=recipe(demo("generate_problems")),
        order=order(demo("generate_problems")),
    shell:
        LAUNCH


rule generate_shop:
    """Make the demo's products."""
    input:
        sources=sources(demo("generate_shop"), f"{DEMO}/shop"),
    output:
        files=directory(f"{DEMO}/shop/files"),
        result=f"{DEMO}/shop/result.json",
    log:
        f"{LOGS}/generate_shop.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(5),
    params:
        recipe=recipe(demo("generate_shop")),
        order=order(demo("generate_shop")),
    shell:
        LAUNCH


rule generate_model:
    """Make a tiny chat model with random weights."""
    input:
        sources=sources(demo("generate_model"), f"{DEMO}/model"),
    output:
        files=directory(f"{DEMO}/model/files"),
        result=f"{DEMO}/model/result.json",
    log:
        f"{LOGS}/generate_model.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=2_000,
        runtime=minutes(5),
    params:
        recipe=recipe(demo("generate_model")),
        order=order(demo("generate_model")),
    shell:
        LAUNCH
