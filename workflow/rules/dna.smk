# The dna study.


include: "dna_paths.smk"


wildcard_constraints:
    task=one_of(dna.tasks),
    model=one_of(dna.models),
    arm=one_of(dna.tuned),
    rate=r"\d[\d.e+-]*",


include: "dna_tasks.smk"
include: "dna_pretraining.smk"
include: "dna_finetuning.smk"
include: "dna_probes.smk"
include: "dna_selection.smk"
include: "dna_tables.smk"


rule dna:
    """Fine-tune every model on every task, and select on dev."""
    input:
        rules.tabulate_dna.output,
        expand(rules.select_model.output.model, task=dna.tasks) * settings.dna.keep_models,
        expand(rules.label_sequences.output.table, name=dna.labelled),
