"""Makes experts of dense models: tiny ones, and google-t5/t5-small with its real weights."""

import shutil

import pytest
import torch
from checkpoint_files import read_tensors
from harness import NO_EXPERTS, baton_json, merged, train, write_job
from hub import download
from tiny_models import job_from, load, loss_of, samples, save_model


def reference_loss(folder, job, *selection):
    with torch.no_grad():
        return loss_of(load(folder), samples(job, *selection)).item()


@pytest.mark.parametrize(
    ("name", "moe", "model_type"),
    [("llama", {}, "mixtral"), ("qwen3", {"layer_interval": 2}, "qwen3_moe")],
)
def test_an_upcycled_folder_starts_where_it_was_and_can_be_exported(
    tmp_path, name, moe, model_type
):
    dense = save_model(name, tmp_path / "dense")
    job = job_from(
        tmp_path,
        dense,
        model={"upcycle": True, "moe": {"num_experts": 4, **moe}},
        data={"split": [9, 1]},
        training={"steps": 3, "eval_samples": 8},
        parallelism={"tensor": 2, "expert": 2},
    )
    expected = reference_loss(dense, job, "--step", 1)
    metrics = train(job)
    assert metrics[0]["lm_loss"] == pytest.approx(expected, rel=0, abs=1e-5)
    experts = read_tensors(tmp_path / "tiny", "weight")["layers.1.moe.down"]
    assert not torch.equal(experts[0], experts[1])

    report = baton_json("export", job, "--out", tmp_path / "out")
    assert report["model_type"] == model_type
    loss = reference_loss(tmp_path / "out", job, "--split", "validation")
    assert loss == pytest.approx(metrics[-1]["validation_loss"], rel=0, abs=1e-4)


def test_an_upcycled_checkpoint_resumes_even_without_the_dense_one(tmp_path):
    frozen = {"training": {"steps": 1}, "optimizer": {"learning_rate": 0}}
    model = {"init_std": 0.2, "moe": NO_EXPERTS}
    (dense,) = train(write_job(tmp_path / "dense", model=model, **frozen))

    def run(name, steps):
        moe = {"num_experts": 4, "num_shared_experts": 1, "residual": True}
        settings = {
            "model": {"upcycle": True, "moe": moe, "mtp": {"depth": 1}},
            "training": {"steps": steps},
            "optimizer": {"decay": "constant"},
        }
        job = job_from(tmp_path / name, tmp_path / "dense" / "tiny", **settings)
        return [step["lm_loss"] for step in train(job)]

    unbroken = run("unbroken", 3)
    assert unbroken[0] == pytest.approx(dense["lm_loss"], rel=0, abs=1e-5)
    run("resumed", 1)
    run("resumed", 2)
    shutil.rmtree(tmp_path / "dense")
    assert run("resumed", 3) == unbroken


def test_t5_small_matches_transformers_and_learns_once_upcycled(tmp_path):
    folder = download("google-t5/t5-small", weights=True)
    settings = {
        "model": dict.fromkeys(["dropout", "attention_dropout", "activation_dropout"], 0),
        "data": {"sequence_length": 64, "split": [3, 1]},
        "training": {"steps": 5, "global_batch_size": 4, "micro_batch_size": 4, "eval_samples": 8},
        "optimizer": {"learning_rate": 1e-3, "decay": "constant"},
    }
    job = job_from(tmp_path, folder, **settings)
    first = reference_loss(folder, job, "--step", 1)
    held_out = reference_loss(folder, job, "--split", "validation")
    report = baton_json("eval", folder, "--job", job)
    assert report["loss"] == pytest.approx(held_out, rel=0, abs=1e-4)

    upcycled = {"upcycle": True, "moe": {"num_experts": 3, "top_k": 2, "layer_interval": 3}}
    metrics = train(job_from(tmp_path, folder, **merged(settings, {"model": upcycled})))
    shutil.rmtree(tmp_path / "tiny")  # Nearly a gigabyte.
    assert metrics[0]["lm_loss"] == pytest.approx(first, rel=0, abs=1e-4)
    assert metrics[-1]["validation_loss"] < held_out - 0.1
