"""Trains Hugging Face models with Baton and with transformers itself, and compares."""

import functools
import json

import pytest
import torch
import transformers
from checkpoint_files import read_tensors
from harness import TINY_JOB, make_text, merged, require_device, train, write_job
from tiny_models import load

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
    model = load(folder).train()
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


def parts_by_baton_name(model, get):
    """Baton's parameters as views of `get(parameter)`, to be joined along dimension 1."""
    config, body = model.config, model.model
    result = {"embedding": [get(body.embed_tokens.weight)], "final_norm": [get(body.norm.weight)]}
    if not config.tie_word_embeddings:
        result["output"] = [get(model.lm_head.weight)]
    for index, layer in enumerate(body.layers):
        attention, experts = layer.self_attn, layer.mlp.experts
        by_group = (config.num_key_value_heads, -1, attention.head_dim, config.hidden_size)
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        parts = {
            "attention.norm": [get(layer.input_layernorm.weight)],
            "attention.qkv": [get(p.weight).view(by_group) for p in projections],
            "attention.output": [get(attention.o_proj.weight)],
            "moe.norm": [get(layer.post_attention_layernorm.weight)],
            "moe.router": [get(layer.mlp.gate.weight)],
            "moe.gate_up": [get(experts.gate_up_proj).unflatten(1, (2, -1))],
            "moe.down": [get(experts.down_proj)],
        }
        if hasattr(attention, "q_norm"):
            parts["attention.query_norm"] = [get(attention.q_norm.weight)]
            parts["attention.key_norm"] = [get(attention.k_norm.weight)]
        result |= {f"layers.{index}.{name}": value for name, value in parts.items()}
    return result


def gradients_by_baton_name(model):
    return {
        name: torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        for name, parts in parts_by_baton_name(model, lambda p: p.grad).items()
    }


# Without momentum or clipping, the first moment after one step is the gradient.
ONE_RAW_STEP = {"training": {"steps": 1}, "optimizer": {"beta1": 0, "clip_grad_norm": 0}}


def assert_same_gradients(directory, expected):
    actual = read_tensors(directory, "exp_avg")
    assert actual.keys() == expected.keys()
    for parameter, gradient in expected.items():
        error = (actual[parameter] - gradient).abs().max()
        assert error <= 1e-5 * gradient.abs().max() + 1e-7, parameter


@pytest.mark.parametrize(
    "layout",
    [{"data": 4, "expert": 2}, {"data": 2, "tensor": 2, "pipeline": 2, "expert": 4}],
    ids=str,
)
@pytest.mark.parametrize("name", MODELS)
def test_every_raw_gradient_matches_with_auxiliary_losses(tmp_path, published, name, layout):
    balance, z = 0.05, 0.01
    model = load(published(name))
    expected_auxiliary = 0
    for tokens in batch(0).split(MICRO_BATCH):
        output = model(tokens[:, :-1], output_router_logits=True)
        auxiliary = auxiliary_loss(output.router_logits, SHAPE["num_experts_per_tok"], balance, z)
        ((lm_loss(output.logits, tokens) + auxiliary) * MICRO_BATCH / BATCH).backward()
        expected_auxiliary += auxiliary.item() * MICRO_BATCH / BATCH

    changes = {"model": {"moe": {"aux_loss_coeff": balance, "z_loss_coeff": z}}, **ONE_RAW_STEP}
    (metrics,) = train(job_from(tmp_path, published(name), (1, 1), parallelism=layout, **changes))
    assert metrics["aux_loss"] == pytest.approx(expected_auxiliary, rel=1e-5)
    assert_same_gradients(tmp_path / "tiny", gradients_by_baton_name(model))


def test_multi_token_prediction_follows_the_paper(tmp_path):
    """Builds DeepSeek-V3's modules from transformers' layers, with the weights that Baton drew."""
    layers, depth, coefficient = 2, 2, 0.3
    model_settings = {"init_std": 0.1, "moe": {"aux_loss_coeff": 0}}
    settings = merged(ONE_RAW_STEP, {"optimizer": {"learning_rate": 0}})
    job = write_job(
        tmp_path,
        model={**model_settings, "mtp": {"depth": depth, "loss_coeff": coefficient}},
        data={"shuffle": False},
        parallelism={"tensor": 2, "pipeline": 2, "expert": 2},
        **settings,
    )
    (metrics,) = train(job)
    weights = read_tensors(tmp_path / "tiny", "weight")
    config = transformers.MixtralConfig(
        vocab_size=257,
        hidden_size=32,
        num_hidden_layers=layers + depth,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_local_experts=4,
        intermediate_size=24,
        rms_norm_eps=1e-6,
        rope_parameters={"rope_type": "default", "rope_theta": 10000.0},
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    for name, parts in parts_by_baton_name(model, lambda p: p.data).items():
        whole = weights.pop(name)
        pieces = whole.split([part.shape[1] for part in parts], 1) if len(parts) > 1 else [whole]
        for part, piece in zip(parts, pieces, strict=True):
            part.copy_(piece)
    module_weights = {name: weight.requires_grad_() for name, weight in weights.items()}

    def run_layer(index, hidden):
        angles = model.model.rotary_emb(hidden, torch.arange(hidden.shape[1])[None])
        return model.model.layers[index](hidden, position_embeddings=angles)

    def norm(x, name):
        return torch.nn.functional.rms_norm(x, x.shape[-1:], module_weights[name], 1e-6)

    tokens = batch(0)
    hidden = model.model.embed_tokens(tokens[:, :-1])
    for index in range(layers):
        hidden = run_layer(index, hidden)
    hidden = model.model.norm(hidden)
    losses = [lm_loss(model.lm_head(hidden), tokens)]
    for k in range(1, depth + 1):
        prefix = f"layers.{layers + k - 1}.mtp."
        told = norm(model.model.embed_tokens(tokens[:, k:-1]), prefix + "embedding_norm")
        both = torch.cat([told, norm(hidden[:, :-1], prefix + "hidden_norm")], -1)
        hidden = run_layer(layers + k - 1, both @ module_weights[prefix + "projection"].T)
        hidden = norm(hidden, prefix + "final_norm")
        losses.append(lm_loss(model.lm_head(hidden), tokens[:, k:]))
    mtp_loss = sum(losses[1:]) / depth
    (losses[0] + coefficient * mtp_loss).backward()

    assert metrics["lm_loss"] == pytest.approx(losses[0].item(), rel=1e-5)
    assert metrics["mtp_loss"] == pytest.approx(mtp_loss.item(), rel=1e-5)
    expected = {name: weight.grad for name, weight in module_weights.items()}
    assert_same_gradients(tmp_path / "tiny", gradients_by_baton_name(model) | expected)
