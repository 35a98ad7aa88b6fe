# All three studies on a laptop's CPU, on data that the workflow makes.
results: results/demo
device: cpu

dna:
  data: demo://tasks
  genome: demo://genome
  phylop: demo://phylop
  merges: {min_frequency: 5, max_vocab_size: 256}
  models:
    bpe:
      tokenizer: {kind: bpe, vocab_size: 256}
      pretraining: &small_bert
        {layers: 2, width: 64, heads: 2, positions: 32, steps: 200, batch_size: 32,
         learning_rate: 2e-3, warmup_steps: 20}
    evolen:
      tokenizer: {kind: evolen, vocab_size: 256}
      pretraining: *small_bert
  max_tokens: 32
  learning_rates: [1e-3]
  seeds: [1, 2]
  batch_size: 32
  epochs: 4

collab:
  model: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  methods: [vanilla, reflection, reflection_grpo]
  datasets: [pens]
  sources: {pens: "demo://problems"}
  n_profiles: 3
  n_sessions: 2
  max_turns: 2
  rules_per_profile: 3
  # A model this small does not end a JSON text by itself.
  max_field_chars: 60
  user: &short {max_tokens: 256}
  reflection: *short
  teacher: *short
  judge: *short
  agent: {max_tokens: 64}
  # They ask the agent for short replies: one that is cut off has to be written again.
  prompts: demo://prompts
  select_notes: false
  training:
    n_profiles: 4
    n_sessions: 1
    held_out: 0.25
    sft: {epochs: 2, batch_size: 4, learning_rate: 2e-5}
    grpo: {steps: 2, groups: 1, group_size: 4, max_reply_tokens: 48}

webshop:
  # Random weights, a warm start from a careless shopper, then GRPO.
  model: demo://tiny-lm
  products: demo://products
  attributes: demo://attributes
  prompts: demo://prompts
  test_goals: 16
  validation_goals: 48
  filters: [topp09]
  seeds: [0]
  warm_start:
    {demonstrations: 1600, mistake_rate: 0.55, epochs: 3, batch_size: 12, learning_rate: 2e-3,
     warmup_steps: 20}
  steps: 20
  groups: 8
  learning_rate: 1e-4
  max_turns: 6
  max_reply_tokens: 24
  validate_every: 5
  validation_episodes: 48
  test_episodes: 16
