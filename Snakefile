# Three language-model studies. What they compute is in config/; where, in profiles/.


include: "workflow/rules/common.smk"


# First, so that it is also the default target of a workflow that uses this one as a module.
rule all:
    """Every study that the config has a section for, and the report."""
    default_target: True
    input:
        f"{RESULTS}/report.html",
        lambda _: [file for study in STUDIES for file in getattr(rules, study).input],


include: "workflow/rules/sources.smk"


for study in STUDIES:

    include: f"workflow/rules/{study}.smk"


include: "workflow/rules/report.smk"
include: "workflow/rules/hooks.smk"


rule report:
    """One page with every study's results."""
    input:
        rules.write_report.output,
