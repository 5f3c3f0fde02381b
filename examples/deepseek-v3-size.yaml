# A model of about DeepSeek-V3's size, for planning. It needs no data files for that:
#
#   baton plan examples/deepseek-v3-size.yaml --devices 2048 --device-memory 80GiB
#
# Its attention is plain multi-head, not latent, and it has no dense layers or shared experts.
name: deepseek-v3-size
device: cuda
model:
  num_layers: 61
  hidden_size: 7168
  num_attention_heads: 128
  head_dim: 128
  vocab_size: 129280
  moe:
    num_experts: 256
    top_k: 8
    expert_hidden_size: 2048
  mtp:
    depth: 1
data:
  sources:
    - path: your-tokens  # A Megatron .bin/.idx prefix.
  sequence_length: 4096
training:
  steps: 235000
  global_batch_size: 15360
  micro_batch_size: 1
parallelism: auto
