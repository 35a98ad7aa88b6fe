# Each study through its real model and its GPU path, as briefly as possible. Run it before a
# full study: snakemake --profile profiles/delta --configfile config/smoke.yaml
# It shares `results` with config.yaml, so that the downloads serve both.
results: results
max_job_minutes: 30
checkpoint_minutes: 10

dna:
  data: hf://datasets/EvoLenTokenizer/GUE-benchmarks
  tasks: [prom/prom_core_tata]
  models:
    base-100k:
      checkpoint: hf://EvoLenTokenizer/base-100k
      tokenizer_file: https://raw.githubusercontent.com/HN020719/EvoLen/e6f5edde9fa9d643307458e133ba31bc543dee75/assets/tokenizers/5120_tokenizer.json
    evolen-100k:
      checkpoint: hf://EvoLenTokenizer/evolen-100k
      tokenizer_file: https://raw.githubusercontent.com/HN020719/EvoLen/e6f5edde9fa9d643307458e133ba31bc543dee75/assets/tokenizers/merge_tokenizer_unigram_len2.json
  epochs: 1

collab:
  methods: [reflection_grpo]
  # Made by `snakelm bigcodebench`.
  sandbox: {python: .venv-bigcodebench/bin/python}
  n_profiles: 8
  n_sessions: 1
  max_turns: 3
  training:
    n_profiles: 4
    n_sessions: 1
    sft: {epochs: 1}
    grpo: {steps: 2, groups: 4, max_reply_tokens: 256}

webshop:
  filters: [nofilter]
  steps: 2
  groups: 4
  validation_episodes: 16
  test_episodes: 16
