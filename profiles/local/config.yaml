# A workstation. Jobs share the GPUs in CUDA_VISIBLE_DEVICES (unset: all), each on its own.
# A rule that asks for more GPUs than there are gets all of them.
executor: local
default-resources:
  # Fine-tuning runs per job; each job takes one GPU.
  runs_per_pack: 16
set-threads:
  # Fine-tuning runs on a GPU at a time.
  finetune_pack: 3
  warm_start_shopper: 32
  train_shopper: 32
set-resources:
  # GPUs per run. Fewer than the machine has lets several runs train at once.
  warm_start_shopper: {gpu: 4}
  train_shopper: {gpu: 4}
