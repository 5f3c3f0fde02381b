"""SIGTERM, drain and cordon: a job that is asked to leave saves first, and loses nothing."""

import os
import signal

from cluster import ENDLESS, HELD_STEP, HOLDABLE, TWO_RANKS, losses
from harness import baton, children, make_text, merged, wait_until

# No restart is allowed, so an eviction that counted as a failure would end the job.
EVICTABLE = {"parallelism": TWO_RANKS, "training": ENDLESS, "recovery": {"max_restarts": 0}}


def start_pair(cluster):
    cluster.start_worker("staying")
    return cluster.start_worker("leaving")


def await_clean_stop(cluster):
    """Returns the step on which all ranks stopped."""
    job = cluster.await_status(lambda job: job["pending_reason"] and job["attempt"], "the queue")
    assert job["checkpoint"]["step"] == job["step"]
    assert (job["restarts"], job["last_failure"]) == (0, None)
    assert len(cluster.events("evicted")) == 1
    baton("checkpoint", "verify", job["checkpoint"]["path"])
    return job["step"]


def assert_goes_on_from(cluster, step, unbroken):
    job = cluster.train_on_and_cancel()
    assert (job["attempt"], job["resumed_from"]["step"]) == (2, step)
    assert losses(cluster.metrics()) == unbroken(job["step"], parallelism=TWO_RANKS)


def test_sigterm_during_a_step(cluster, unbroken):
    leaving = start_pair(cluster)
    with cluster.submit_held(**EVICTABLE):
        leaving.terminate()
        cluster.await_status(lambda job: job["stopping"], "the stop")
    assert leaving.wait(90) == 0
    step = await_clean_stop(cluster)
    assert step >= HELD_STEP
    assert "worker leaving" in cluster.events("evicted")[0]["text"]
    cluster.start_worker("spare")
    assert_goes_on_from(cluster, step, unbroken)


def test_sigterm_during_a_save(cluster, unbroken):
    leaving = start_pair(cluster)
    with cluster.faults.block("sync", "*/step-00000005/optimizer-00001.safetensors") as save:
        cluster.submit(**EVICTABLE, checkpoint={"interval": 5})
        save.wait()
        leaving.terminate()
        cluster.await_status(lambda job: job["stopping"], "the stop")
    assert leaving.wait(90) == 0
    step = await_clean_stop(cluster)
    cluster.start_worker("spare")
    assert_goes_on_from(cluster, step, unbroken)


def test_an_evaluation_that_has_begun_outlasts_sigterm(cluster):
    leaving = start_pair(cluster)
    (cluster.folder / "corpus.txt").write_text(make_text(words=20_000))
    long_evaluation = {"data": {"split": [1, 1]}, "training": {"eval_interval": HELD_STEP}}
    # The held step's evaluation begins as soon as the hold is lifted.
    cluster.submit_held(**merged(EVICTABLE, long_evaluation)).lift()
    cluster.await_status(lambda job: job["notices"], "the notice of the trace")
    leaving.terminate()
    assert leaving.wait(90) == 0
    step = await_clean_stop(cluster)
    metrics = cluster.metrics()
    assert [entry["step"] for entry in metrics] == list(range(1, step + 1))
    assert metrics[HELD_STEP - 1]["validation_loss"] > 0


def test_sigterm_to_one_rank_stops_all_on_one_step_and_the_job_goes_on(cluster, unbroken):
    start_pair(cluster)
    with cluster.submit_held(**EVICTABLE):
        cluster.client("cordon", "leaving")
        os.kill(cluster.engine(1), signal.SIGTERM)
    step = await_clean_stop(cluster)
    assert step >= HELD_STEP
    cluster.client("uncordon", "leaving")
    assert_goes_on_from(cluster, step, unbroken)


def test_drain_waits_until_the_worker_is_empty_and_uncordon_lets_the_job_back(cluster, unbroken):
    leaving = start_pair(cluster)
    with cluster.submit_held(**EVICTABLE):
        late = cluster.client("drain", "leaving", "--timeout", 0.1, status=1)
        assert "worker leaving still runs tiny" in late.stderr
        drain = cluster.start_client("drain", "leaving", "--reason", "new driver")
        wait_until(drain.stderr_text, "drain to wait")
    assert drain.wait(90) == 0
    assert drain.stdout_text() == "Drained worker leaving\n"
    assert (leaving.poll(), children(leaving.pid)) == (None, [])
    step = await_clean_stop(cluster)
    (worker,) = cluster.json("workers", "leaving")["workers"]
    assert (worker["state"], worker["slots"][0]["reason"]) == ("cordoned", "new driver")

    assert cluster.json("uncordon", "leaving")["state"] == "ready"
    assert_goes_on_from(cluster, step, unbroken)


def test_a_cordon_keeps_new_ranks_off_a_slot_across_restarts(cluster):
    cluster.start_worker("node", slots=2)
    cluster.client("cordon", "node", "--slot", 0, "--reason", "ECC errors")
    cluster.kill_controller()
    cluster.start_controller()
    cluster.await_worker("node")
    assert "1 free, 1 cordoned" in cluster.client("workers").stdout

    with cluster.hold() as hold:
        cluster.submit(**HOLDABLE)
        assert cluster.await_hold(hold)["ranks"] == [{"rank": 0, "worker": "node", "slot": 1}]
        # A cordon leaves alone what runs already.
        assert "Still running there: tiny" in cluster.client("cordon", "node", "--slot", 1).stderr
        wait_until(lambda: HELD_STEP in cluster.steps_under_way(), "a heartbeat")
        details = cluster.client("workers", "node").stdout
        assert "ECC errors" in details
        assert f"step {HELD_STEP}, " in details
    assert cluster.finish()["attempt"] == 1

    assert "absent" in cluster.client("cordon", "absent", status=1).stderr
    assert "absent" in cluster.client("workers", "absent", status=1).stderr
    assert "slot" in cluster.client("cordon", "node", "--slot", 2, status=2).stderr
