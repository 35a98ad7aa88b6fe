# The recipe of the best published WebShop results: 15 turns, credit by the graph of states, and
# refilling. It has not been run at this size; docs/webshop.md has its cost and what differs.
results: results
device: cuda

webshop:
  filters: [nofilter]
  max_turns: 15
  max_reply_tokens: 512
  context: 24000
  steps: 160
  groups: 16
  group_size: 8
  mini_batch: 64
  credit: graph
  refill_groups: 48
  kl_weight: 0.01
  # Their runs pay 10 for a success, and take 0.1 for a reply without an action.
  format_penalty: 0.01
  validation_temperature: 0.4
  early_stops: false
  variants:
    1.5B: {model: hf://Qwen/Qwen2.5-1.5B-Instruct}
    7B: {model: hf://Qwen/Qwen2.5-7B-Instruct}
