# GRPO in an environment of one file, on a laptop's CPU. docs/rl.md says how to write your own.
results: results/environment
device: cpu

rl:
  environment: config/environments/pick_colour.py:PickColour
  model: demo://tiny-lm
  steps: 120
  learning_rate: 5e-4
  mini_batch: 128
  group_size: 16
  groups: 8
  entropy_bonus: 0.03
  # Dividing would make a near miss count as much as a success.
  divide_by_std: false
  max_reply_tokens: 1
  validate_every: 20
  validation_episodes: 100
  test_episodes: 200
  early_stops: false
  variants:
    trained: {}
    untrained: {steps: 0}
