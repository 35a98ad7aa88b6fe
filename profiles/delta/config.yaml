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

default-resources:
  slurm_partition: cpu
  # Where CPU rules go if the allocation has no CPU account: the cheapest GPUs.
  spare_gpu_partition: gpuA40x4
  # Small runs per job. The threads of finetune_pack say how many share the GPU at a time.
  runs_per_pack: 24

set-resources:
  pretrain_encoder: &a100 {slurm_partition: gpuA100x4}
  finetune_encoder: *a100
  finetune_pack: *a100
  label_sequences: *a100
  run_sessions: &h200 {slurm_partition: gpuH200x8}
  fit_reflector: *h200
  reinforce_reflector: *h200
  judge_sessions: *a100
  judge_pack: *a100
  warm_start_shopper: *h200
  train_shopper: *h200
