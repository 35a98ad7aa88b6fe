# Any SLURM cluster. Edit the partition names; `account` in the config picks among your accounts.
executor: slurm
jobs: 100
local-cores: 4
latency-wait: 60
retries: 2
slurm-requeue: true
slurm-status-command: squeue

default-resources:
  slurm_partition: cpu  # edit
  runs_per_pack: 24

# To change a rule's size, add `gpu`, `mem_mb` or `runtime` here, and its cores under set-threads.
set-resources:
  pretrain_encoder: &gpu
    slurm_partition: gpu  # edit
  finetune_encoder: *gpu
  finetune_pack: *gpu
  label_sequences: *gpu
  run_sessions: *gpu
  fit_reflector: *gpu
  reinforce_reflector: *gpu
  judge_sessions: *gpu
  judge_pack: *gpu
  # These two take one GPU of 80 GB or more. On smaller ones, give each `gpu: 4`.
  warm_start_shopper: *gpu
  train_shopper: *gpu
