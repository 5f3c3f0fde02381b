"""Trains Hugging Face models with Baton and with transformers itself, and compares."""

import functools
import json

import pytest
import torch
import transformers
from checkpoint_files import read_tensors
from harness import TINY_JOB, make_text, merged, require_device, train, write_job

STEPS, BATCH, MICRO_BATCH, SEQUENCE = 10, 8, 1, 16
LAYOUTS = [(1, 1), (2, 1), (2, 2), (4, 2), (4, 4)]
ADAMW = {"lr": 1e-3, "betas": (0.9, 0.95), "eps": 1e-8}
WEIGHT_DECAY, CLIP = 0.1, 1.0

SHAPE = {
    "vocab_size": 263,
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1234.5},
    "initializer_range": 0.1,
}
QWEN = {**SHAPE, "num_experts": 8, "moe_intermediate_size": 20, "head_dim": 16}
MODELS = {
    "mixtral": ("mixtral", {**SHAPE, "num_local_experts": 4, "intermediate_size": 40}),
    "qwen3": ("qwen3_moe", {**QWEN, "norm_topk_prob": True}),
    "qwen3-tied": ("qwen3_moe", {**QWEN, "norm_topk_prob": False, "tie_word_embeddings": True}),
}


def use_old_spellings(folder):
    """Rewrites config.json with the keys that transformers 4 wrote."""
    config = json.loads((folder / "config.json").read_text())
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    config["rope_scaling"] = None
    config["torch_dtype"] = config.pop("dtype")
    if config["model_type"] == "qwen3_moe" and "num_local_experts" in config:
        config["num_experts"] = config.pop("num_local_experts")
    (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Gives a model's folder as models are published: bf16, in several shards."""

    @functools.cache
    def folder_of(name, old_spellings=False):
        family, settings = MODELS[name]
        torch.manual_seed(1)
        config = transformers.AutoConfig.for_model(family, **settings)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            if parameter.dim() == 1:
                torch.nn.init.uniform_(parameter, 0.5, 1.5)
        folder = tmp_path_factory.mktemp(name)
        model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="40KB")
        assert len(list(folder.glob("*.safetensors"))) > 2
        if old_spellings:
            use_old_spellings(folder)
        return folder

    return folder_of


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).train()


def samples(text, first, count):
    tokens = torch.tensor(list(text))
    return tokens.unfold(0, SEQUENCE + 1, SEQUENCE)[first : first + count]


def batch(step):
    return samples(make_text().encode(), step * BATCH, BATCH)


def lm_loss(logits, tokens):
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


@functools.cache
def transformers_run(folder):
    """The loss and the gradient norm of each step, and the trained model."""
    model = load(folder)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, **ADAMW)
    history = []
    for step in range(STEPS):
        loss = lm_loss(model(batch(step)[:, :-1]).logits, batch(step))
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimizer.step()
        optimizer.zero_grad()
        history.append((loss.item(), norm.item()))
    return history, model


def job_from(tmp_path, folder, layout, **changes):
    settings = {
        "model": {
            **dict.fromkeys(TINY_JOB["model"]),
            "init_from": str(folder),
            "moe": {**dict.fromkeys(TINY_JOB["model"]["moe"]), "aux_loss_coeff": 0},
        },
        "data": {"sequence_length": SEQUENCE, "shuffle": False},
        "training": {"steps": STEPS, "global_batch_size": BATCH, "micro_batch_size": MICRO_BATCH},
        "optimizer": {
            "learning_rate": ADAMW["lr"],
            "warmup_steps": 0,
            "decay": "constant",
            "beta1": ADAMW["betas"][0],
            "beta2": ADAMW["betas"][1],
            "epsilon": ADAMW["eps"],
            "weight_decay": WEIGHT_DECAY,
            "clip_grad_norm": CLIP,
        },
        "parallelism": {"data": layout[0], "expert": layout[1]},
    }
    return write_job(tmp_path, **merged(settings, changes))


def assert_same_run(metrics, folder):
    expected, _ = transformers_run(folder)
    assert [step["lm_loss"] for step in metrics] == pytest.approx(
        [loss for loss, _ in expected], rel=0, abs=1e-4
    )
    assert [step["grad_norm"] for step in metrics] == pytest.approx(
        [norm for _, norm in expected], rel=0, abs=1e-4
    )


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("name", ["mixtral", "qwen3"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_ten_steps_match(tmp_path, published, device, name, layout):
    require_device(device, ranks=layout[0])
    job = job_from(tmp_path, published(name), layout, device=device, precision={"dtype": "fp32"})
    assert_same_run(train(job), published(name))


@pytest.mark.parametrize("name", ["mixtral", "qwen3-tied"])
def test_old_config_spellings_match(tmp_path, published, name):
    folder = published(name, old_spellings=True)
    assert_same_run(train(job_from(tmp_path, folder, (1, 1))), published(name))


def test_validation_loss_covers_exactly_the_first_samples(tmp_path, published):
    # 13 samples fill neither the microbatches nor the ranks evenly.
    changes = {"data": {"split": [3, 1]}, "training": {"eval_samples": 13, "micro_batch_size": 2}}
    metrics = train(job_from(tmp_path, published("qwen3"), (4, 2), **changes))
    text = make_text().encode()
    held_out = samples(text[(len(text) + 1) * 3 // 4 :], 0, 13)
    _, model = transformers_run(published("qwen3"))
    expected = lm_loss(model(held_out[:, :-1]).logits, held_out).item()
    assert metrics[-1]["validation_loss"] == pytest.approx(expected, rel=0, abs=1e-4)


def auxiliary_loss(router_logits, top_k, balance, z):
    """Megatron-Core's definitions, for one microbatch."""
    total = 0
    for logits in router_logits:
        tokens, experts = logits.shape
        probabilities = logits.softmax(-1)
        counts = probabilities.topk(top_k).indices.flatten().bincount(minlength=experts)
        total += balance * experts / (top_k * tokens**2) * (counts * probabilities.sum(0)).sum()
        total += z * logits.logsumexp(-1).square().mean()
    return total


def gradients_by_baton_name(model):
    config, body = model.config, model.model
    result = {"embedding": body.embed_tokens.weight.grad, "final_norm": body.norm.weight.grad}
    if not config.tie_word_embeddings:
        result["output"] = model.lm_head.weight.grad
    for index, layer in enumerate(body.layers):
        attention, experts = layer.self_attn, layer.mlp.experts
        by_group = (config.num_key_value_heads, -1, attention.head_dim, config.hidden_size)
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        gradients = {
            "attention.norm": layer.input_layernorm.weight.grad,
            "attention.qkv": torch.cat([p.weight.grad.view(by_group) for p in projections], 1),
            "attention.output": attention.o_proj.weight.grad,
            "moe.norm": layer.post_attention_layernorm.weight.grad,
            "moe.router": layer.mlp.gate.weight.grad,
            "moe.gate_up": experts.gate_up_proj.grad.unflatten(1, (2, -1)),
            "moe.down": experts.down_proj.grad,
        }
        if hasattr(attention, "q_norm"):
            gradients["attention.query_norm"] = attention.q_norm.weight.grad
            gradients["attention.key_norm"] = attention.k_norm.weight.grad
        result |= {f"layers.{index}.{name}": value for name, value in gradients.items()}
    return result


@pytest.mark.parametrize("name", MODELS)
def test_every_raw_gradient_matches_with_auxiliary_losses(tmp_path, published, name):
    balance, z = 0.05, 0.01
    model = load(published(name))
    expected_auxiliary = 0
    for tokens in batch(0).split(MICRO_BATCH):
        output = model(tokens[:, :-1], output_router_logits=True)
        auxiliary = auxiliary_loss(output.router_logits, SHAPE["num_experts_per_tok"], balance, z)
        ((lm_loss(output.logits, tokens) + auxiliary) * MICRO_BATCH / BATCH).backward()
        expected_auxiliary += auxiliary.item() * MICRO_BATCH / BATCH

    # Without momentum or clipping, the first moment after one step is the gradient.
    changes = {
        "model": {"moe": {"aux_loss_coeff": balance, "z_loss_coeff": z}},
        "training": {"steps": 1},
        "optimizer": {"beta1": 0, "clip_grad_norm": 0},
    }
    (metrics,) = train(job_from(tmp_path, published(name), (4, 2), **changes))
    actual = read_tensors(tmp_path / "tiny", "exp_avg")
    expected = gradients_by_baton_name(model)

    assert metrics["aux_loss"] == pytest.approx(expected_auxiliary, rel=1e-5)
    assert actual.keys() == expected.keys()
    for parameter, gradient in expected.items():
        error = (actual[parameter] - gradient).abs().max()
        assert error <= 1e-5 * gradient.abs().max() + 1e-7, parameter
