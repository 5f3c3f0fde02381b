"""Pausing, resuming with changes, rolling back and saving on request."""

import math

import pytest
from cluster import ENDLESS, HELD_STEP, HOLDABLE, SAVED_STEP, losses
from harness import baton, children, make_text, merged, train, wait_until, write_job

IN_ORDER = {"data": {"shuffle": False}}


def make_batches(seed):
    """Text in pieces of one step each.

    A step's last target is the next piece's first character. That is the same in all of them, so
    they can be joined in any order.
    """
    size = 8 * 16
    text = make_text(words=40_000, seed=seed)
    return ["|" + text[start + 1 : start + size] for start in range(0, len(text) - size, size)]


def losses_on(folder, batches, steps):
    folder.mkdir()
    (folder / "corpus.txt").write_text("".join(batches))
    job = write_job(folder, training={"steps": steps}, **IN_ORDER)
    return losses(train(job, "--threads", 1))


def submit_and_pause(cluster, **changes):
    """Returns the step at which the job was paused."""
    with cluster.submit_held(**merged({"training": ENDLESS}, changes)):
        pause = cluster.start_client("pause", "tiny")
        cluster.await_status(lambda job: job["stopping"], "the request to pause")
    assert pause.wait(90) == 0
    job = cluster.status()
    assert (job["state"], job["checkpoint"]["step"]) == ("paused", job["step"])
    assert pause.stdout_text().startswith(f"tiny is paused at step {job['step']}/")
    return job["step"]


def test_a_paused_job_frees_its_slots_outlasts_a_restart_and_resumes(cluster, unbroken):
    worker = cluster.start_worker("node")
    step = submit_and_pause(cluster)
    assert children(worker.pid) == []
    assert "Paused at step" in cluster.client("wait", "tiny", "--timeout", 0.1, status=1).stderr
    assert "paused" in cluster.client("checkpoint", "save", "tiny", status=1).stderr
    cluster.kill_controller()
    cluster.start_controller()
    assert cluster.json("pause", "tiny")["state"] == "paused"

    cluster.client("resume", "tiny")
    job = cluster.train_on_and_cancel()
    assert (job["restarts"], job["resumed_from"]["step"]) == (0, step)
    assert (len(cluster.events("paused")), len(cluster.events("resumed"))) == (1, 1)
    assert losses(cluster.metrics()) == unbroken(job["step"])


def test_an_ended_job_resumes_with_more_steps_and_another_learning_rate(cluster):
    cluster.start_worker("node")
    cluster.submit(optimizer={"decay": "cosine"})
    cluster.finish()
    before = cluster.metrics()
    cluster.client("resume", "tiny", "--steps", 11, "--learning-rate", 1e-4)
    assert cluster.finish()["total_steps"] == 11

    metrics = cluster.metrics()
    assert losses(metrics[:6]) == losses(before)
    # The minimum was not given, so it is a tenth of the new peak.
    rates = [1e-5 + 9e-5 * (1 + math.cos(math.pi * step / 11)) / 2 for step in range(7, 12)]
    assert [step["learning_rate"] for step in metrics[6:]] == pytest.approx(rates)
    (event,) = cluster.events("resumed")
    assert "training.steps" in event["text"]
    assert "optimizer.learning_rate" in event["text"]


def test_a_running_job_changes_its_layout_through_a_checkpoint(cluster, unbroken):
    cluster.start_worker("node", slots=2)
    with cluster.submit_held(training=ENDLESS):
        cluster.client("resume", "tiny", "--layout", "data=2,expert=2,zero_stage=2")
    changed = cluster.await_status(lambda job: job["resumed_from"], "the new layout")
    assert (changed["layout"]["expert"], len(changed["ranks"]), changed["restarts"]) == (2, 2, 0)
    assert "parallelism.data" in cluster.events("resumed")[0]["text"]
    cluster.train_on_and_cancel()

    step = changed["resumed_from"]["step"]
    assert step >= HELD_STEP
    found, expected = losses(cluster.metrics()), unbroken(step + 3)
    assert found[:step] == expected[:step]
    for later in range(step, step + 3):
        assert found[later] == pytest.approx(expected[later], rel=0, abs=1e-4)


def test_a_new_blend_trains_on_the_new_source_from_the_next_step(cluster, tmp_path):
    old, new = make_batches(seed=1), make_batches(seed=2)
    (tmp_path / "corpus.txt").write_text("".join(old))
    (tmp_path / "new.txt").write_text("".join(new))
    cluster.start_worker("node")
    step = submit_and_pause(cluster, **IN_ORDER)
    cluster.client("resume", "tiny", "--blend", "new.txt=1", "--steps", step + 5, cwd=tmp_path)
    cluster.finish()
    assert "data.sources" in cluster.events("resumed")[0]["text"]
    assert losses(cluster.metrics()) == losses_on(tmp_path / "joined", old[:step] + new, step + 5)


def test_a_change_that_cannot_work_is_refused_and_the_job_trains_on(cluster, tmp_path):
    cluster.start_worker("node")
    other_model = write_job(tmp_path / "other", model={"num_layers": 3})
    with cluster.submit_held():
        before = cluster.status()
        for arguments, message in [
            (["resume", "--layout", "data=3"], "not a multiple of micro_batch_size"),
            (["resume", "--layout", "experts=2"], "did you mean `expert`?"),
            (["resume", "--blend", "absent.txt=1"], "absent.txt"),
            (["resume", "--blend", "1,2"], "gives 2 weights, but the job has 1 source"),
            (["resume", "--learning-rate", "-1"], "optimizer.learning_rate"),
            (["resume", "--steps", "3"], "training.steps"),
            (["resume", "--file", other_model], "model.num_layers"),
            (["rollback", "--step", "7"], "5, 10"),
            (["rollback", "--skip", "9-3"], "is not a step or a range"),
            (["rollback", "--step", "10", "--skip", "8-9"], "10"),
        ]:
            refusal = cluster.client(arguments[0], "tiny", *arguments[1:], status=None)
            assert (refusal.returncode, message in refusal.stderr) == (2, True), refusal.stderr
        assert "running" in cluster.client("delete", "tiny", status=1).stderr
        assert cluster.status() == before
    assert cluster.finish()["attempt"] == 1


def test_a_rollback_skips_batches_for_good(cluster, tmp_path):
    batches = make_batches(seed=1)
    (tmp_path / "corpus.txt").write_text("".join(batches))
    cluster.start_worker("node")
    cluster.submit_held(**IN_ORDER)
    assert cluster.status()["checkpoint_steps"] == [5, SAVED_STEP]
    again = cluster.hold()
    assert cluster.json("rollback", "tiny", "--skip", "8-11")["rollback_step"] == 5
    cluster.await_hold(again)
    assert cluster.status()["resumed_from"]["step"] == 5

    # A new job has only the checkpoint to tell it what was skipped.
    cluster.client("cancel", "tiny", "--force")
    assert len(cluster.events("rolled_back")) == 1
    expected = losses_on(tmp_path / "without", batches[:7] + batches[11:], 20)
    assert losses(cluster.metrics()) == expected[: HELD_STEP - 1]
    cluster.submit(**HOLDABLE, **IN_ORDER)
    assert cluster.finish()["resumed_from"]["step"] == SAVED_STEP
    assert losses(cluster.metrics()) == expected


def test_checkpoint_save_waits_for_the_outcome(cluster):
    cluster.start_worker("node")
    cluster.submit(training=ENDLESS, checkpoint={"interval": 0})
    step = cluster.await_step(1)["step"]
    with cluster.faults.fail("write", "*/step-*/*"):
        refusal = cluster.client("checkpoint", "save", "tiny", status=1)
        assert "No space left on device" in refusal.stderr
        assert "No space left on device" in cluster.client("list").stdout

    with cluster.faults.block("rename", "*/manifest*") as commit:
        save = cluster.start_client("checkpoint", "save", "tiny")
        wait_until(commit.hits, "the save")
        assert save.poll() is None
    assert save.wait(90) == 0
    job = cluster.json("cancel", "tiny", "--force")
    saved = job["checkpoint"]
    assert save.stdout_text() == f"tiny saved step {saved['step']} in {saved['path']}\n"
    assert (saved["step"] > step, job["attempt"], job["warnings"]) == (True, 1, [])
    baton("checkpoint", "verify", saved["path"])
