# GRPO in an environment of one file, on a laptop's CPU. docs/rl.md says how to write your own.
results: results/environment
device: cpu

rl:
  environment: config/environments/pick_colour.py:PickColour
  model: demo://tiny-lm
  steps: 100
  learning_rate: 1e-3
  mini_batch: 128
  group_size: 16
  groups: 8
  entropy_bonus: 0.05
  max_reply_tokens: 1
  validate_every: 20
  validation_episodes: 100
  test_episodes: 200
  early_stops: false
  variants:
    trained: {}
    untrained: {steps: 0}
