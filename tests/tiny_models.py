"""Tiny random models of each Hugging Face family, and transformers' side of a comparison."""

import json

import torch
import transformers
from harness import TINY_JOB, baton_json, merged, write_job

PADDING = -1

DECODER = {
    "vocab_size": 263,
    "hidden_size": 48,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32,
    "initializer_range": 0.1,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1234.5},
}
STRETCHED = {"rope_theta": 123.5, "factor": 4.0, "original_max_position_embeddings": 8}
LLAMA3 = {**STRETCHED, "rope_type": "llama3", "low_freq_factor": 0.2, "high_freq_factor": 1.0}
YARN = {**STRETCHED, "rope_type": "yarn", "beta_fast": 1.0, "beta_slow": 0.05}
DEEPSEEK = {
    **DECODER,
    "num_hidden_layers": 3,
    "num_key_value_heads": 6,
    "q_lora_rank": 20,
    "kv_lora_rank": 12,
    "qk_nope_head_dim": 6,
    "qk_rope_head_dim": 8,
    "v_head_dim": 10,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 12,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "n_shared_experts": 2,
}
T5 = {
    "vocab_size": 301,
    "d_model": 32,
    "d_kv": 6,
    "d_ff": 40,
    "num_heads": 4,
    "num_layers": 2,
    "num_decoder_layers": 3,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 12,
    "dropout_rate": 0.0,
    "decoder_start_token_id": 0,
}
SWITCH = {**T5, "num_experts": 4, "router_jitter_noise": 0.0, "expert_capacity": 1000}

MODELS = {
    "mixtral": ("mixtral", {**DECODER, "num_local_experts": 4}),
    "qwen3-moe": (
        "qwen3_moe",
        {
            **DECODER,
            "num_hidden_layers": 6,
            "decoder_sparse_step": 2,
            "mlp_only_layers": [3],
            "num_experts": 8,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 20,
            "head_dim": 16,
        },
    ),
    "deepseek": (
        "deepseek_v3",
        {**DEEPSEEK, "rope_parameters": {**YARN, "mscale": 0.7, "mscale_all_dim": 1.3}},
    ),
    "deepseek-plain": (
        "deepseek_v3",
        {
            **DEEPSEEK,
            "q_lora_rank": None,
            "rope_interleave": False,
            "norm_topk_prob": False,
            "first_k_dense_replace": 0,
            "n_group": 1,
            "topk_group": 1,
            "rms_norm_eps": 1e-2,
        },
    ),
    "switch": (
        "switch_transformers",
        {**SWITCH, "num_sparse_encoder_layers": 2, "num_sparse_decoder_layers": 1},
    ),
    "llama": ("llama", {**DECODER, "rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    "llama-linear": (
        "llama",
        {
            **DECODER,
            "hidden_act": "gelu_pytorch_tanh",
            "rope_parameters": {"rope_type": "linear", "rope_theta": 99.5, "factor": 2.5},
        },
    ),
    "qwen3": ("qwen3", {**DECODER, "head_dim": 16, "rope_parameters": YARN}),
    "t5": ("t5", T5),
    "t5-gated": ("t5", {**T5, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
}


def model_class(config):
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    return transformers.AutoModelForCausalLM


def save_model(name, folder, **changes):
    """Saves one of MODELS in several shards, with gains and biases that matter."""
    family, settings = MODELS[name]
    settings = merged(settings, changes)
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **settings)
    model = model_class(config).from_config(config)
    if family == "t5" and not settings.get("tie_word_embeddings", True):
        # transformers 5 ties every new T5, but keeps apart the tables of one that it loads.
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 6)
    for key, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(*((-0.3, 0.3) if key.endswith("bias") else (0.5, 1.5)))
    model.save_pretrained(folder, max_shard_size="60KB")
    return folder


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(merged(config, changes)))


def load(folder):
    """The model in fp32 and without dropout. Every tensor must fit."""
    config = transformers.AutoConfig.from_pretrained(folder)
    model, report = model_class(config).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def job_from(directory, init_from, **changes):
    """Writes TINY_JOB with its shape left to `init_from`."""
    settings = {"model": {**dict.fromkeys(TINY_JOB["model"]), "init_from": str(init_from)}}
    path = write_job(directory, **settings)
    job = merged(json.loads(path.read_text()), changes)
    path.write_text(json.dumps(job))
    return path


def samples(job, *selection):
    """What `baton data show` selects, as tensors by key."""
    shown = baton_json("data", "show", job, *selection)["samples"]
    keys = [key for key in ("tokens", "targets", "encoder_tokens") if key in shown[0]]
    return {key: torch.tensor([sample[key] for sample in shown]) for key in keys}


def logits_of(model, batch):
    tokens = batch["tokens"].clamp(min=0)
    if "encoder_tokens" not in batch:
        return model(tokens).logits
    encoder = batch["encoder_tokens"]
    return model(encoder.clamp(min=0), encoder != PADDING, decoder_input_ids=tokens).logits


def loss_of(model, batch):
    logits, targets = logits_of(model, batch).flatten(0, 1), batch["targets"].flatten()
    return torch.nn.functional.cross_entropy(logits, targets, ignore_index=PADDING)
