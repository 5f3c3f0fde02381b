# Trains a small Mixture of Experts on Baton's own manual, with the experts split over two ranks.
# Checkpoints go to examples/quickstart/. Delete that folder to train again from the start.
name: quickstart
model:
  num_layers: 2
  hidden_size: 128
  num_attention_heads: 4
  qk_norm: true
  moe:
    num_experts: 8
    top_k: 2
    expert_hidden_size: 128
data:
  sources:
    - path: ../docs/*.md
  sequence_length: 64
  split: [80, 20]
training:
  steps: 300
  global_batch_size: 16
  micro_batch_size: 8
  eval_interval: 100
optimizer:
  learning_rate: 3e-3
  min_learning_rate: 3e-4
  warmup_steps: 20
  decay: cosine
parallelism:
  data: 2
  expert: 2
