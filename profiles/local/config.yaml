# A workstation. Jobs share the GPUs in CUDA_VISIBLE_DEVICES (unset: all), each on its own.
# A rule that asks for more GPUs than there are gets all of them.
executor: local
default-resources:
  # Fine-tuning runs that share a GPU at a time.
  runs_per_gpu: 3
set-threads:
  warm_start_shopper: 32
  train_shopper: 32
  train_agent: 32
set-resources:
  # GPUs per run. Fewer than the machine has lets several runs train at once.
  warm_start_shopper: {gpu: 4}
  train_shopper: {gpu: 4}
  train_agent: {gpu: 4}
