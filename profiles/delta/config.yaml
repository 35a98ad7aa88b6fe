# NCSA Delta. The account is found from your allocation; with several, set `account` in the config.
executor: slurm
jobs: 100
local-cores: 4
latency-wait: 60
# For failures. A job that makes progress and runs out of time requeues itself, and uses none.
retries: 2
# Without these two, Snakemake waits for ever on a preempted or a cancelled job.
slurm-requeue: true
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10

# Where each kind of job goes. To resize one rule, name it under set-resources and set-threads.
default-resources:
  slurm_partition: cpu
  small_gpu_partition: gpuA100x4
  large_gpu_partition: gpuH200x8
  # For CPU jobs, if the allocation has no CPU account: the cheapest GPUs.
  spare_gpu_partition: gpuA40x4
  # Small runs in one job, and how many of them share its GPU at a time.
  runs_per_pack: 24
  runs_per_gpu: 3
