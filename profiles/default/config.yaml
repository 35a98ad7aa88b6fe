# Snakemake applies this profile by itself, over any other, so that a bare `snakemake` runs.
# Under a cluster profile the workflow lifts the core limit again.
cores: all
# An unfinished run resumes from its checkpoint; nothing is lost by starting it again.
rerun-incomplete: true
keep-going: true
# The default starts a solver for every choice of jobs.
scheduler: greedy
