# Any SLURM cluster. Edit the partition names; `account` in the config picks among your accounts.
executor: slurm
jobs: 100
local-cores: 4
latency-wait: 60
retries: 2
slurm-requeue: true
slurm-status-command: squeue

# Where each kind of job goes. To resize one rule, name it under set-resources and set-threads.
default-resources:
  slurm_partition: cpu  # edit
  small_gpu_partition: gpu  # edit: 24 GB or more
  large_gpu_partition: gpu  # edit: 80 GB or more
  # Small runs in one job, and how many of them share its GPU at a time.
  runs_per_pack: 24
  runs_per_gpu: 3
