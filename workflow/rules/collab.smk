# The collab study.


include: "collab_paths.smk"
include: "collab_sessions.smk"
include: "collab_grading.smk"


if collab.trains:

    include: "collab_training.smk"


rule collab:
    """Evaluate each memory method on simulated users."""
    input:
        rules.tabulate_collab.output,
