"""Whole runs: resuming, changing the layout, precision, memory and the quickstart."""

import itertools
import json
import os
import shutil
import signal

import pytest
import torch
import yaml
from checkpoint_files import flip_last_byte, latest_manifest, read_tensors
from cluster import TWO_RANKS
from harness import (
    ROOT,
    baton,
    children,
    make_text,
    merged,
    process_fields,
    read_metrics,
    require_device,
    train,
    wait_until,
    write_job,
)

EXACT = ("step", "lm_loss", "aux_loss", "grad_norm", "learning_rate", "validation_loss")


def exact(metrics):
    return [[step.get(key) for key in EXACT] for step in metrics]


def assert_same_state(directory, other):
    for kind in ("weight", "exp_avg", "exp_avg_sq"):
        torch.testing.assert_close(
            read_tensors(directory, kind), read_tensors(other, kind), rtol=0, atol=0
        )


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
@pytest.mark.parametrize(("device", "ranks"), [("cpu", 2), ("cuda", 1), ("cuda", 2)])
def test_an_interrupted_run_resumes_bit_for_bit(tmp_path, spawn, device, ranks, dtype):
    require_device(device, ranks)
    settings = {
        "device": device,
        "data": {"split": [9, 1]},
        "training": {
            "steps": 10**6,
            "micro_batch_size": 4,
            "eval_interval": 20,
            "eval_samples": 10,
        },
        "optimizer": {"warmup_steps": 20},
        "parallelism": {"data": ranks, "expert": ranks},
        "precision": {"dtype": dtype},
    }
    # An epoch is some 30 steps, so the resumed run crosses a reshuffle.
    (tmp_path / "corpus.txt").write_text(make_text(words=800))
    job = write_job(tmp_path, name="broken", **settings)
    process = spawn("baton", "run", job, "--metrics-file", tmp_path / "first")
    wait_until(lambda: len(read_metrics(tmp_path / "first")) >= 5, "the first steps")
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 0
    stopped_at = int(json.loads(latest_manifest(tmp_path / "broken").read_text())["step"])
    assert stopped_at == len(read_metrics(tmp_path / "first"))

    settings["training"]["steps"] = stopped_at + 60
    unbroken = train(write_job(tmp_path, name="unbroken", **settings))
    job = write_job(tmp_path, name="broken", **settings)
    assert exact(train(job)) == exact(unbroken)
    assert_same_state(tmp_path / "broken", tmp_path / "unbroken")
    assert unbroken[-1]["validation_loss"] < 3


def test_a_rank_that_is_signalled_while_it_loads_still_saves(tmp_path, spawn):
    process = spawn("baton", "run", write_job(tmp_path, training={"steps": 10**6}))

    def engines():
        programs = {pid: os.readlink(f"/proc/{pid}/exe") for pid in children(process.pid)}
        return [pid for pid, program in programs.items() if program.endswith("baton-engine")]

    (engine,) = wait_until(engines, "the rank's process")
    os.kill(engine, signal.SIGTERM)
    assert process.wait(timeout=60) == 0
    assert latest_manifest(tmp_path / "tiny").exists()


@pytest.fixture(scope="module")
def saved_at_step_4(tmp_path_factory):
    """A folder whose job ran 7 steps on eight ranks and then lost all checkpoints after step 4."""
    folder = tmp_path_factory.mktemp("saved")
    settings = {"training": {"steps": 7}, "checkpoint": {"interval": 4, "keep": 2}}
    layout = {"data": 2, "tensor": 2, "pipeline": 2, "expert": 2}
    metrics = train(write_job(folder, parallelism=layout, **settings))
    shutil.rmtree(latest_manifest(folder / "tiny").parent)
    return folder, metrics


@pytest.mark.parametrize(
    "layout",
    [
        {"data": 1},
        {"data": 2, "zero_stage": 0},
        {"data": 4, "expert": 4},
        {"data": 2, "tensor": 2, "zero_stage": 3},
        {"tensor": 2, "pipeline": 2, "expert": 2, "schedule": "zero_bubble"},
    ],
    ids=str,
)
def test_any_layout_resumes_any_other(tmp_path, saved_at_step_4, layout):
    folder, expected = saved_at_step_4
    shutil.copytree(folder / "tiny", tmp_path / "tiny")
    metrics = train(write_job(tmp_path, training={"steps": 7}, parallelism=layout))
    assert exact(metrics[:4]) == exact(expected[:4])
    for key in ("lm_loss", "aux_loss", "grad_norm"):
        assert [m[key] for m in metrics] == pytest.approx([m[key] for m in expected], rel=1e-5)


@pytest.mark.parametrize("scratch", ["tmp", "absent"])
def test_a_history_that_outgrows_memory_comes_back_whole(tmp_path, scratch):
    (tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(tmp_path / scratch)}
    settings = {"model": {"num_layers": 1}, "checkpoint": {"interval": 450}}
    first = train(write_job(tmp_path, training={"steps": 1000}, **settings), env=env)
    resumed = train(write_job(tmp_path, training={"steps": 1001}, **settings), env=env)
    assert [step["step"] for step in resumed] == list(range(1, 1002))
    assert exact(resumed[:1000]) == exact(first)
    assert not list((tmp_path / "tmp").iterdir())


def test_init_from_a_checkpoint_takes_only_the_weights(tmp_path, saved_at_step_4):
    shutil.copytree(saved_at_step_4[0] / "tiny", tmp_path / "source")
    expected = read_tensors(tmp_path / "source", "weight")
    for path in (tmp_path / "source").rglob("optimizer-*"):
        path.unlink()
    # A learning rate this small leaves the weights as they were loaded.
    settings = {"training": {"steps": 1}, "optimizer": {"learning_rate": 1e-30}}
    metrics = train(write_job(tmp_path, model={"init_from": "source"}, **settings))
    assert [step["step"] for step in metrics] == [1]
    torch.testing.assert_close(read_tensors(tmp_path / "tiny", "weight"), expected, rtol=0, atol=0)


def test_a_damaged_shard_is_named(tmp_path, saved_at_step_4):
    shutil.copytree(saved_at_step_4[0] / "tiny", tmp_path / "tiny")
    shard = latest_manifest(tmp_path / "tiny").with_name("optimizer-00003.safetensors")
    flip_last_byte(shard)
    job = write_job(tmp_path, training={"steps": 7}, parallelism=TWO_RANKS)
    assert str(shard) in baton("run", job, status=2).stderr


def test_schedules_evaluations_and_saves_follow_the_job(tmp_path):
    settings = {
        "data": {"split": [9, 1]},
        "training": {"steps": 7, "eval_interval": 3},
        "optimizer": {"learning_rate": 0.01, "min_learning_rate": 0.005, "warmup_steps": 2},
        "checkpoint": {"interval": 2, "keep": 3},
    }
    metrics = train(write_job(tmp_path, **merged(settings, {"optimizer": {"decay": "linear"}})))
    assert [step["learning_rate"] for step in metrics] == pytest.approx(
        [0.005, 0.01, 0.009, 0.008, 0.007, 0.006, 0.005]
    )
    assert [step["step"] for step in metrics if "validation_loss" in step] == [3, 6, 7]
    saved = sorted(path.parent.name for path in (tmp_path / "tiny").rglob("manifest.json"))
    assert saved == ["step-00000004", "step-00000006", "step-00000007"]
    for step in metrics:
        assert step["tokens_per_second"] * step["step_seconds"] == pytest.approx(8 * 16)


@pytest.mark.parametrize(("steps", "fails_at"), [(50, 10), (3, 3)])
def test_endless_overflow_fails_the_job_and_saves_nothing(tmp_path, steps, fails_at):
    job = write_job(
        tmp_path, model={"init_std": 1e30}, training={"steps": steps}, parallelism=TWO_RANKS
    )
    result = baton("run", job, "--metrics-file", tmp_path / "metrics", status=1)
    assert f"the gradient was not finite in steps 1 to {fails_at};" in result.stderr
    assert [step["grad_norm"] for step in read_metrics(tmp_path / "metrics")] == [None] * fails_at
    assert not list(tmp_path.rglob("manifest.json"))


@pytest.mark.parametrize("layout", [{"data": 1}, TWO_RANKS], ids=str)
def test_steady_steps_take_no_memory_from_the_system(tmp_path, spawn, layout):
    # A step's activations span some 10,000 pages, each a fault if it were mapped anew.
    settings = {
        "model": {"hidden_size": 128, "vocab_size": 4096, "moe": {"expert_hidden_size": 256}},
        "data": {"sequence_length": 64},
        "training": {"steps": 100000, "global_batch_size": 16, "micro_batch_size": 8},
    }
    job = write_job(tmp_path, parallelism=layout, **settings)
    process = spawn("baton", "run", job, "--metrics-file", tmp_path / "metrics")

    def faults_after(step):
        wait_until(lambda: len(read_metrics(tmp_path / "metrics")) >= step, f"step {step}")
        return sum(int(process_fields(rank)[7]) for rank in children(process.pid))

    # Routing changes the tensors' sizes, so the heap may still reach a new peak now and then.
    faults = [faults_after(step) for step in range(20, 80, 10)]
    assert faults[0] > 0
    assert min(after - before for before, after in itertools.pairwise(faults)) < 10


def peak_bytes(folder, **settings):
    base = {
        "model": {"num_layers": 8, "hidden_size": 64, "moe": {"expert_hidden_size": 128}},
        "training": {"steps": 2, "global_batch_size": 8, "micro_batch_size": 2},
    }
    return train(write_job(folder, **merged(base, settings)))[-1]["peak_tensor_bytes"]


def test_each_zero_stage_takes_less_memory(tmp_path):
    peaks = [
        peak_bytes(tmp_path / str(stage), parallelism={"data": 4, "zero_stage": stage})
        for stage in range(4)
    ]
    assert all(later < 0.9 * earlier for earlier, later in itertools.pairwise(peaks)), peaks


def test_recomputation_takes_less_memory(tmp_path):
    peaks = [
        peak_bytes(tmp_path / kind, data={"sequence_length": 512}, training={"recompute": kind})
        for kind in ("none", "experts", "layers")
    ]
    assert all(later < 0.8 * earlier for earlier, later in itertools.pairwise(peaks)), peaks


def spans(trace, rank, category):
    """Each is (name, start, end)."""
    events = [e for e in trace["traceEvents"] if e["pid"] == rank and e.get("cat") == category]
    if category == "compute":
        return [(e["name"], e["ts"], e["ts"] + e["dur"]) for e in events]
    ends = {e["id2"]["local"]: e["ts"] for e in events if e["ph"] == "e"}
    return [(e["name"], e["ts"], ends[e["id2"]["local"]]) for e in events if e["ph"] == "b"]


def test_a_trace_shows_exchanges_in_flight_during_other_work(tmp_path):
    job = write_job(
        tmp_path,
        model={"num_layers": 8},
        training={"steps": 2, "global_batch_size": 32},
        parallelism={**TWO_RANKS, "pipeline": 2, "schedule": "dualpipev", "bucket_size": 1},
        trace={"step": 2, "file": "trace.json"},
    )
    train(job)
    trace = json.loads((tmp_path / "trace.json").read_text())
    overlaps = {
        (" ".join(operation.split()[:2]), work.split()[0])
        for rank in range(4)
        for operation, launched, done in spans(trace, rank, "communication")
        for work, start, _ in spans(trace, rank, "compute")
        if launched <= start < done
    }
    assert ("all-to-all: forward", "backward") in overlaps
    assert ("all-to-all: backward", "forward") in overlaps
    assert ("gradient reduction:", "backward") in overlaps


def test_the_quickstart_learns(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    (tmp_path / "examples").mkdir()
    job = tmp_path / "examples/quickstart.yaml"
    shutil.copy(ROOT / "examples/quickstart.yaml", job)
    assert yaml.safe_load(job.read_text())["parallelism"]["data"] == 2
    metrics = train(job)
    assert metrics[0]["lm_loss"] == pytest.approx(5.55, abs=0.15)
    # Better than the bytes' frequencies alone could do, whatever the manual says today.
    text = b"".join(page.read_bytes() for page in (tmp_path / "docs").glob("*.md"))
    frequencies = torch.tensor(list(text)).bincount() / len(text)
    assert metrics[-1]["validation_loss"] < torch.special.entr(frequencies).sum() - 0.5
