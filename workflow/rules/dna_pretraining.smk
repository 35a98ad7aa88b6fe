# From a genome to tokenizers and encoders.


rule stratify_genome:
    """Divide the genome into conserved, neutral and accelerated regions."""
    input:
        sources=sources(dna.stratify_genome, STRATA),
    output:
        regions=f"{STRATA}/regions.csv",
        result=f"{STRATA}/result.json",
    log:
        f"{LOGS}/stratify_genome.log",
    threads: 1
    resources:
        **site.cpu_job(),
        mem_mb=16_000,
        runtime=minutes(240),
    params:
        recipe=recipe(dna.stratify_genome),
        order=order(dna.stratify_genome),
    shell:
        LAUNCH


rule learn_merges:
    """Learn BPE merges from the genome, or from one kind of region."""
    input:
        unpack(strata_of_pool),
        sources=sources(dna.learn_merges, MERGES),
    output:
        merges=f"{MERGES}/tokenizer.json",
        result=f"{MERGES}/result.json",
    log:
        f"{LOGS}/learn_merges/{{pool}}.log",
    wildcard_constraints:
        pool="genome|conserved|neutral|accelerated",
    threads: 4
    resources:
        **site.cpu_job(),
        mem_mb=16_000,
        runtime=minutes(120),
    params:
        recipe=recipe(dna.learn_merges),
        order=order(dna.learn_merges),
    shell:
        LAUNCH


rule build_tokenizer:
    """Cut the merges to size, and combine the pools."""
    input:
        unpack(merges_of_pools),
        sources=sources(dna.build_tokenizer, TOKENIZER),
    output:
        tokenizer=f"{TOKENIZER}/tokenizer.json",
        result=f"{TOKENIZER}/result.json",
    log:
        f"{LOGS}/build_tokenizer/{{model}}.log",
    wildcard_constraints:
        model=one_of(name for name, model in dna.models.items() if model.tokenizer),
    localrule: True
    threads: 1
    resources:
        mem_mb=1_000,
        runtime=minutes(5),
    params:
        recipe=recipe(dna.build_tokenizer),
        order=order(dna.build_tokenizer),
    shell:
        LAUNCH


rule build_corpus:
    """Cut the tokenised genome into training windows."""
    input:
        unpack(new_tokenizer),
        sources=sources(dna.build_corpus, CORPUS),
    output:
        corpus=directory(f"{CORPUS}/corpus"),
        result=f"{CORPUS}/result.json",
    log:
        f"{LOGS}/build_corpus/{{model}}.log",
    threads: 8
    resources:
        **site.cpu_job(),
        mem_mb=8_000,
        runtime=minutes(240),
    params:
        recipe=recipe(dna.build_corpus),
        order=order(dna.build_corpus),
    shell:
        LAUNCH


rule pretrain_encoder:
    """Pre-train a BERT by masked-token prediction."""
    input:
        corpus=rules.build_corpus.output.corpus,
        sources=sources(dna.pretrain_encoder, PRETRAINED),
    output:
        model=directory(f"{PRETRAINED}/model"),
        result=f"{PRETRAINED}/result.json",
    log:
        f"{LOGS}/pretrain_encoder/{{model}}.log",
    wildcard_constraints:
        model=one_of(name for name, model in dna.models.items() if model.pretraining),
    threads: 32
    resources:
        **site.gpu_job("small", 4),
        mem_mb=120_000,
        runtime=minutes(1440),
    params:
        recipe=recipe(dna.pretrain_encoder),
        order=order(dna.pretrain_encoder),
    shell:
        LAUNCH_SHARDED
