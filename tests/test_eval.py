"""`baton eval`, against what training reported and what transformers computes."""

import math
import shutil

import pytest
import torch
from harness import baton, baton_json, make_text, train, write_job
from safetensors.torch import load_file
from tiny_models import load, logits_of, save_model

DATA = {
    "sources": [{"path": "corpus.txt", "weight": 3}, {"path": "other.txt", "name": "other"}],
    "validation_sources": [{"path": "held.txt"}],
    "split": [80, 10, 10],
}


def evaluate(*arguments):
    return baton_json("eval", *arguments, "--device", "cpu")


def write_texts(folder):
    (folder / "other.txt").write_text(make_text(600, seed=1).upper())
    (folder / "held.txt").write_text(make_text(30, seed=2))


@pytest.fixture(scope="module", params=["gpt", "t5"])
def trained(request, tmp_path_factory):
    """Experts drop tokens, so a loss depends on the samples of its microbatch, filling included."""
    folder = tmp_path_factory.mktemp(request.param)
    write_texts(folder)
    job = write_job(
        folder,
        model={"architecture": request.param, "num_kv_heads": 4, "moe": {"capacity_factor": 0.8}},
        data=DATA,
        training={"steps": 4, "eval_interval": 2, "eval_samples": 11},
        parallelism={"data": 2, "expert": 2},
        checkpoint={"interval": 2},
    )
    return job, train(job)


def test_a_checkpoint_gives_the_losses_that_training_reported(trained):
    job, metrics = trained
    for step, flags in ((4, []), (2, ["--step", 2])):
        report, reported = evaluate(job.parent / "tiny", *flags), metrics[step - 1]
        assert (report["step"], report["split"], report["samples"]) == (step, "validation", 11)
        assert report["loss"] == pytest.approx(reported["validation_loss"], rel=1e-6)
        assert report["perplexity"] == pytest.approx(math.exp(report["loss"]))
        first, other, held = report["sources"]
        assert (first["samples"], other["samples"], other["name"]) == (8, 3, "other")
        assert first["tokens"] + other["tokens"] == report["tokens"]
        assert (held["name"], held["split"]) == ("held", None)
        assert held["loss"] == pytest.approx(reported["validation_losses"]["held"], rel=1e-6)

    test = evaluate(job, "--split", "test")
    assert test["loss"] == pytest.approx(metrics[-1]["test_loss"], rel=1e-6)
    alone = evaluate(job, "--step", 2, "--data", job.parent / "held.txt")
    assert alone["loss"] == held["loss"]
    assert "its steps are 2, 4" in baton("eval", job, "--step", 3, status=1).stderr


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    return save_model("mixtral", tmp_path_factory.mktemp("mixtral"))


def test_each_source_has_transformers_loss_and_logits(tmp_path, mixtral):
    write_texts(tmp_path)
    paths, file = [tmp_path / "other.txt", tmp_path / "held.txt"], tmp_path / "logits.safetensors"
    flags = ["--data", *paths, "--sequence-length", 24, "--samples", 7]
    report = evaluate(mixtral, *flags, "--logits", file)

    texts = [torch.tensor([*path.read_bytes(), 256]).unfold(0, 25, 24)[:7] for path in paths]
    samples, written, model = torch.cat(texts), load_file(file), load(mixtral)
    assert len(texts[1]) < 7
    assert written["inputs"].equal(samples[:, :-1])
    assert written["targets"].equal(samples[:, 1:])
    logits = logits_of(model, {"tokens": samples[:, :-1]})
    assert (written["logits"] - logits).abs().max() <= 1e-4
    losses = torch.nn.functional.cross_entropy(logits.mT, samples[:, 1:], reduction="none")
    for entry, expected in zip(
        [*report["sources"], report], [losses[:7], losses[7:], losses], strict=True
    ):
        assert entry["tokens"] == expected.numel()
        assert entry["loss"] == pytest.approx(expected.mean().item(), rel=0, abs=1e-5)

    narrow = baton("eval", mixtral, *flags, "--dtype", "BF16", "--device", "cpu")
    assert "in bf16 on cpu" in narrow.stderr
    name, loss, *_ = narrow.stdout.splitlines()[-1].split()
    assert (name, float(loss)) == ("together", pytest.approx(report["loss"], rel=0.01))


def test_a_blends_sources_are_told_apart(tmp_path, mixtral):
    write_texts(tmp_path)
    job = write_job(tmp_path, data={**DATA, "split": [1]})
    _, other = evaluate(mixtral, "--job", job, "--split", "train", "--samples", 12)["sources"]
    flags = ["--data", tmp_path / "other.txt", "--sequence-length", 16, "--samples", 3]
    assert other["loss"] == pytest.approx(evaluate(mixtral, *flags)["loss"], rel=1e-6)


def test_data_that_has_changed_is_named(tmp_path):
    job = write_job(tmp_path, data={"split": [9, 1]}, training={"steps": 1, "eval_samples": 2})
    train(job)
    assert "Warning" not in baton("eval", job).stderr
    assert "gives test no share" in baton("eval", job, "--split", "test", status=2).stderr
    (tmp_path / "corpus.txt").write_text(make_text(seed=5))
    assert "the data has changed since training" in baton("eval", job).stderr


def test_bad_input_is_refused_and_leaves_no_logits(tmp_path, mixtral):
    text = tmp_path / "text.txt"
    text.write_text(make_text(100))
    (tmp_path / "short.txt").write_text("hi")
    cut = shutil.copytree(mixtral, tmp_path / "cut")
    shard = sorted(cut.glob("*.safetensors"))[0]
    shard.write_bytes(shard.read_bytes()[:-10])
    for arguments, message in [
        (["absent"], "absent does not exist"),
        (["."], "holds neither a config.json nor a checkpoint"),
        ([mixtral], "give --data PATH or --job FILE"),
        ([mixtral, "--data", text, "--step", 1], "is a Hugging Face folder"),
        ([mixtral, "--data", text, "--logits", text], "would overwrite the input"),
        ([mixtral, "--data", text, "--logits", "."], "must name a regular file"),
        ([mixtral, "--data", text, "absent.txt", "--logits", "out"], "absent.txt"),
        ([mixtral, "--data", "short.txt"], "has 3 tokens, and one sample takes 33"),
        ([cut, "--data", text, "--logits", "out"], shard.name),
    ]:
        result = baton("eval", *arguments, status=2, cwd=tmp_path)
        assert message in result.stderr
        assert not result.stdout
    assert not list(tmp_path.glob("out*"))
