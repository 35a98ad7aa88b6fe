"""genome -> tokenizer -> corpus -> encoder; task -> tokens -> one run per rate and seed."""

from collections.abc import Iterator
from itertools import chain, product

from snakelm.dna.layout import find_tasks, split_files
from snakelm.errors import SnakelmError
from snakelm.plan.runs import Input, Plan, Run, local_path
from snakelm.plan.settings.base import pick
from snakelm.plan.settings.dna import (
    AnalysisRun,
    CorpusRun,
    Dna,
    DnaModel,
    EncodeRun,
    FinetuneRun,
    LabelRun,
    MergesRun,
    NewTokenizer,
    Reading,
    StrataRun,
    TaskRun,
    TokenizerRun,
)
from snakelm.plan.sources import DEMO_TASKS, is_local

CPU_JOBS = ("stratify_genome", "learn_merges", "build_corpus", "analyse_tokens", "score_baselines")


def _task_inputs(plan: Plan, dna: Dna) -> dict[str, dict[str, Input]]:
    if is_local(dna.data):
        folders = find_tasks(local_path("dna.data", dna.data))
        known = list(folders)
    elif dna.data == "demo://tasks":
        known = list(DEMO_TASKS)
    elif dna.tasks:
        known = dna.tasks
    else:
        raise SnakelmError("dna.tasks: must be set when dna.data is on the hub")
    for task in dna.tasks or ():
        if task not in known:
            raise SnakelmError(f"dna.tasks: unknown task {task}; allowed: {', '.join(known)}")
    if not is_local(dna.data):
        return {task: {"data": plan.source("dna.data", dna.data)} for task in dna.tasks or known}
    return {
        task: {split: plan.local(file) for split, file in split_files(folders[task]).items()}
        for task in dna.tasks or known
    }


def _genome(plan: Plan, dna: Dna) -> dict[str, Input]:
    assert dna.genome
    return {"genome": plan.source("dna.genome", dna.genome)}


def _scores(plan: Plan, dna: Dna) -> dict[str, Input]:
    files = enumerate(dna.phylop or ())
    return _genome(plan, dna) | {
        f"scores:{n}": plan.source("dna.phylop", file) for n, file in files
    }


def _strata(plan: Plan, dna: Dna) -> Input:
    settings = pick(StrataRun, dna.strata, chromosomes=dna.chromosomes)
    return plan.add("stratify_genome", "phylop", settings, _scores(plan, dna)).output()


def _new_tokenizer(plan: Plan, dna: Dna, new: NewTokenizer, kmer: int | None) -> Input:
    pools = {}
    for pool in new.pools:
        inputs = _genome(plan, dna) | ({} if pool == "genome" else {"strata": _strata(plan, dna)})
        settings = pick(MergesRun, dna.merges, pool=pool, chromosomes=dna.chromosomes)
        pools[pool] = plan.add("learn_merges", pool, settings, inputs).output("tokenizer.json")
    label = f"{new.kind}-{kmer or new.vocab_size}"
    run = plan.add("build_tokenizer", label, pick(TokenizerRun, new, kmer=kmer), pools)
    return run.output("tokenizer.json")


def _model_inputs(plan: Plan, dna: Dna, name: str, model: DnaModel) -> dict[str, Input]:
    key, given = f"dna.models.{name}", model.tokenizer_file
    tokenizer = plan.source(f"{key}.tokenizer_file", given) if given else None
    if model.checkpoint:
        checkpoint = plan.model(f"{key}.checkpoint", model.checkpoint)
        return {"model": checkpoint, "tokenizer": tokenizer or checkpoint}
    if model.tokenizer:
        tokenizer = _new_tokenizer(plan, dna, model.tokenizer, model.kmer)
    assert tokenizer and model.pretraining
    windows = pick(
        CorpusRun,
        model,
        positions=model.pretraining.positions,
        chromosomes=dna.chromosomes,
    )
    corpus = plan.add(
        "build_corpus", "genome", windows, _genome(plan, dna) | {"tokenizer": tokenizer}
    )
    inputs = {"corpus": corpus.output()}
    run = plan.add(
        "pretrain_encoder", name, model.pretraining, inputs, computes=True, project="dna"
    )
    return {"model": run.output("model"), "tokenizer": tokenizer}


def _analyses(plan: Plan, dna: Dna, models: dict[str, dict[str, Input]]) -> list[Run]:
    wanted = dna.analyses
    inputs = {
        f"regions:{n}": plan.source(f"dna.analyses.regions.{n}", bed)
        for n, bed in wanted.regions.items()
    }
    inputs |= _genome(plan, dna) if inputs else {}
    inputs |= _scores(plan, dna) | {"strata": _strata(plan, dna)} if dna.phylop else {}
    inputs |= {"motifs": plan.source("dna.analyses.motifs", wanted.motifs)} if wanted.motifs else {}
    # Overlapping k-mers do not divide a sequence, so the analyses mean nothing for them.
    tokenizers = {
        f"tokenizer:{n}": own["tokenizer"] for n, own in models.items() if not dna.models[n].kmer
    }
    settings = pick(
        AnalysisRun, dna.strata, chromosomes=dna.chromosomes, max_bases=wanted.max_bases
    )
    return (
        [plan.add("analyse_tokens", "tokenizers", settings, inputs | tokenizers)]
        if inputs and tokenizers
        else []
    )


def _sweep(plan: Plan, dna: Dna, table: Run, name: str, model: dict[str, Input]) -> Iterator[Run]:
    task, reading = table.spec["label"], pick(Reading, dna.models[name]).model_dump()
    encoding = pick(EncodeRun, dna, **reading)
    tokens = plan.add("encode_task", f"{task}-{name}", encoding, {"task": table.output()} | model)
    for rate, seed in product(dna.learning_rates, dna.seeds):
        settings = pick(
            FinetuneRun, dna, task=task, model=name, learning_rate=rate, seed=seed, **reading
        )
        yield plan.add(
            "finetune_encoder",
            f"{task}-{name}-lr{settings.learning_rate:g}-seed{seed}",
            settings,
            {"tokens": tokens.output()} | model,
            computes=True,
            project="dna",
            title=f"hg38_{name}_binary_{task.replace('/', '_')}_{rate}_seed{seed}",
        )


def _labellings(plan: Plan, dna: Dna, sweeps: dict[str, list[Run]]) -> Iterator[Run]:
    for name, wanted in dna.label.items():
        if wanted.task not in sweeps:
            raise SnakelmError(
                f"dna.label.{name}.task: unknown task {wanted.task}; allowed: {', '.join(sweeps)}"
            )
        inputs = {str(number): run.output() for number, run in enumerate(sweeps[wanted.task])}
        inputs["file"] = plan.source(f"dna.label.{name}.file", wanted.file)
        yield plan.add("label_sequences", name, pick(LabelRun, dna), inputs, computes=True)


def plan_dna(plan: Plan, dna: Dna) -> None:
    models = {name: _model_inputs(plan, dna, name, model) for name, model in dna.models.items()}
    sweeps, others = {}, _analyses(plan, dna, models)
    for task, files in _task_inputs(plan, dna).items():
        table = plan.add("read_task", task, pick(TaskRun, dna, task=task), files)
        sweeps[task] = [
            run for name in models for run in _sweep(plan, dna, table, name, models[name])
        ]
        if dna.baselines:
            others.append(plan.add("score_baselines", task, None, {"task": table.output()}))
    plan.add_tables(
        "dna", "tabulate_dna", chain(*sweeps.values(), others, _labellings(plan, dna, sweeps))
    )
    plan.pack("finetune_encoder", "finetune_pack")
    plan.pack("score_baselines", "baseline_pack")
    # A model that is pre-trained here fits its tokenizer, and is encoded for only afterwards.
    fit_checks = [
        run
        for run in plan.unfinished("encode_task")
        if not any(other.spec["stage"] == "pretrain_encoder" for other in run.upstream())
    ]
    training = "pretrain_encoder", "finetune_encoder"
    plan.hold_back((*training, *CPU_JOBS), until=fit_checks)
    plan.hold_back(training, until=plan.unfinished("read_task", "stratify_genome"))
