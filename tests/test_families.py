"""Compares each family's logits, loss and gradients with transformers', from the same folder."""

import json

import pytest
import torch
from checkpoint_files import read_tensors
from harness import baton, baton_json, merged, train
from safetensors.torch import load_file, save_file
from tiny_models import (
    MODELS,
    PADDING,
    edit_config,
    job_from,
    load,
    logits_of,
    loss_of,
    samples,
    save_model,
)

# The weights stay as they were loaded, and Adam's first moment is the gradient.
ONE_RAW_STEP = {
    "model": {"moe": {"aux_loss_coeff": 0, "z_loss_coeff": 0}},
    "training": {"steps": 1},
    "optimizer": {"learning_rate": 0, "beta1": 0, "clip_grad_norm": 0},
}
# Some of T5's samples are short, and so padded.
T5_DATA = {"sequence_length": 24, "span_corruption": {"short_sequence_probability": 0.5}}


def rows(tensor):
    return tensor.detach().reshape(-1, tensor.shape[-1])


def assert_same_gradients(directory, model):
    """Pairs rows by their weights, so that no mapping of names is taken on trust."""
    expected = {}
    for parameter in model.parameters():
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        keys = [row.numpy().tobytes() for row in rows(parameter)]
        expected |= dict(zip(keys, rows(gradient), strict=True))
    weights = read_tensors(directory, "weight")
    for name, actual in read_tensors(directory, "exp_avg").items():
        if name.endswith("selection_bias"):
            continue
        wanted = torch.stack([expected.pop(row.numpy().tobytes()) for row in rows(weights[name])])
        largest = wanted.abs().max()
        assert largest > 0, name
        assert (rows(actual) - wanted).abs().max() <= 1e-4 * min(largest, 1), name
    assert not expected


def assert_same_logits(folder, job, model, batch):
    file = job.with_name("logits.safetensors")
    count = len(batch["tokens"])
    baton("eval", folder, "--job", job, "--split", "train", "--samples", count, "--logits", file)
    written = load_file(file)
    names = {"tokens": "inputs", "encoder_tokens": "encoder_inputs"}
    inputs = {key: written[name] for key, name in names.items() if name in written}
    real = written["targets"] > PADDING
    assert real.any()
    assert (written["logits"] - logits_of(model, inputs))[real].abs().max() <= 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_logits_loss_and_gradients_match(tmp_path, name):
    folder = save_model(name, tmp_path / "model")
    model = load(folder)
    data = T5_DATA if model.config.is_encoder_decoder else {}
    job = job_from(tmp_path, folder, data=data, **ONE_RAW_STEP)
    batch = samples(job, "--step", 1)
    assert not data or (batch["encoder_tokens"] == PADDING).any()
    loss = loss_of(model, batch)
    loss.backward()

    (metrics,) = train(job)
    assert metrics["lm_loss"] == pytest.approx(loss.item(), rel=0, abs=1e-4)
    assert_same_gradients(tmp_path / "tiny", model)
    assert_same_logits(folder, job, model, batch)


def resolved(job):
    return baton_json("validate", job)["job"]["model"]


@pytest.mark.parametrize("name", ["deepseek", "llama", "t5-gated"])
def test_the_hubs_spelling_gives_the_same_model(tmp_path, name):
    folder = save_model(name, tmp_path / "model")
    job = job_from(tmp_path, folder)
    expected = resolved(job)
    config = json.loads((folder / "config.json").read_text())
    if rope := config.get("rope_parameters"):
        scaling = merged(rope, {"rope_theta": None, "rope_type": None, "type": rope["rope_type"]})
        changes = {"rope_parameters": None, "rope_theta": rope["rope_theta"], "head_dim": None}
        edit_config(folder, rope_scaling=scaling, **changes)
    else:
        derived = dict.fromkeys(["scale_decoder_outputs", "dense_act_fn", "is_gated_act"])
        edit_config(folder, tie_word_embeddings=False, **derived)
    assert resolved(job) == expected


def test_what_baton_cannot_honour_is_refused(tmp_path):
    def refusal(name, **changes):
        folder = save_model(name, tmp_path / f"{name}-{len(changes)}", **changes)
        return folder, lambda: baton("validate", job_from(tmp_path, folder), status=2).stderr

    folder, errors = refusal("llama", attention_bias=True)
    assert "attention_bias: biases are not supported" in errors()
    edit_config(folder, attention_bias=False)
    assert "would drop: model.layers.0.self_attn.k_proj.bias" in errors()

    # transformers gives each stack of such a model an embedding of its own.
    _, errors = refusal("switch", tie_word_embeddings=False)
    assert "encoder.embed_tokens.weight differs from shared.weight" in errors()

    folder, errors = refusal("deepseek")
    save_file({"model.layers.3.eh_proj.weight": torch.zeros(48, 96)}, folder / "mtp.safetensors")
    assert "lacks tensors: model.layers.3.enorm.weight" in errors()
