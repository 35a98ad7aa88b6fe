# The three studies at full size. docs/settings.md lists every key and its default.
# Any hf:// source may be a local path instead.
results: results
device: cuda
wandb:
  mode: offline

dna:
  data: hf://datasets/EvoLenTokenizer/GUE-benchmarks
  tasks: [
    EMP/H3, EMP/H3K14ac, EMP/H3K36me3, EMP/H3K4me1, EMP/H3K4me2, EMP/H3K4me3, EMP/H3K79me3,
    EMP/H3K9ac, EMP/H4, EMP/H4ac, mouse/0, mouse/1, mouse/2, mouse/3, mouse/4,
    prom/prom_300_all, prom/prom_300_notata, prom/prom_300_tata, prom/prom_core_all,
    prom/prom_core_notata, prom/prom_core_tata, splice/reconstructed, tf/0, tf/1, tf/2,
    tf/3, tf/4
  ]
  models:
    base-100k:
      checkpoint: hf://EvoLenTokenizer/base-100k
      tokenizer_file: https://raw.githubusercontent.com/HN020719/EvoLen/e6f5edde9fa9d643307458e133ba31bc543dee75/assets/tokenizers/5120_tokenizer.json
    evolen-100k:
      checkpoint: hf://EvoLenTokenizer/evolen-100k
      tokenizer_file: https://raw.githubusercontent.com/HN020719/EvoLen/e6f5edde9fa9d643307458e133ba31bc543dee75/assets/tokenizers/merge_tokenizer_unigram_len2.json
  learning_rates: [3e-5]
  seeds: [42]
  epochs: 8

collab:
  # Gated: accept its terms on huggingface.co, then run `hf auth login`.
  model: hf://meta-llama/Llama-3.1-8B-Instruct
  methods: [reflection_grpo]
  # Made by `snakelm bigcodebench`.
  sandbox: {python: .venv-bigcodebench/bin/python}
  datasets: [math-hard, math-500, bigcodebench]
  n_profiles: 200
  n_sessions: 30
  max_turns: 15

webshop:
  model: hf://Qwen/Qwen2.5-3B-Instruct
  filters: [topk25, topp09, topp095, nofilter]
  groups: 16
  group_size: 8
  steps: 400
  seeds: [0]
