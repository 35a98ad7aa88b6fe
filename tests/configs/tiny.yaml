# The three studies at their smallest, with no download.
results: results/tiny
device: cpu
wandb: {mode: disabled}

dna:
  data: demo://tasks
  tasks: [one_motif]
  genome: demo://genome
  phylop: demo://phylop
  merges: {min_frequency: 2, max_vocab_size: 64, max_bases: 20000}
  models:
    evolen:
      tokenizer: {kind: evolen, vocab_size: 48}
      pretraining: {layers: 1, width: 16, heads: 2, positions: 32, steps: 2, batch_size: 64, warmup_steps: 0}
  max_tokens: 32
  learning_rates: [1e-3]
  seeds: [1, 2]
  epochs: 1

collab:
  model: demo://tiny-lm
  methods: [vanilla, reflection_grpo]
  datasets: [pens]
  sources: {pens: "demo://problems"}
  n_profiles: 2
  n_sessions: 2
  max_turns: 2
  rules_per_profile: 2
  max_field_chars: 4
  agent: {max_tokens: 256}
  audit_share: 1
  training:
    n_profiles: 2
    n_sessions: 1
    sft: {epochs: 1}
    grpo: {steps: 1, groups: 1, group_size: 2, max_reply_tokens: 8}

webshop:
  model: demo://tiny-lm
  products: demo://products
  attributes: demo://attributes
  prompts: demo://prompts
  test_goals: 8
  validation_goals: 8
  filters: [topk25, nofilter]
  warm_start: {demonstrations: 4, epochs: 1}
  steps: 2
  groups: 2
  group_size: 2
  max_turns: 5
  max_reply_tokens: 8
  validation_episodes: 2
  test_episodes: 2
