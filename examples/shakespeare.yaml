# A character model of Shakespeare. Put tinyshakespeare.txt beside this file: it is the 1.1 MB
# data/tinyshakespeare/input.txt that Andrej Karpathy collected for char-rnn.
name: shakespeare
seed: 1234
model:
  num_layers: 4
  hidden_size: 128
  num_attention_heads: 4
  qk_norm: true
  moe:
    num_experts: 8
    top_k: 2
    expert_hidden_size: 176
data:
  sources:
    - path: tinyshakespeare.txt
  sequence_length: 64
  split: [90, 10]
training:
  steps: 2000
  global_batch_size: 12
  micro_batch_size: 6
  eval_interval: 500
optimizer:
  learning_rate: 1e-3
  min_learning_rate: 1e-4
  warmup_steps: 100
  decay: cosine
  beta2: 0.99
parallelism:
  data: 2
  expert: 2
precision:
  dtype: fp32
checkpoint:
  interval: 500
