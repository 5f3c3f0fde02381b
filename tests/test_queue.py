"""Gangs, priorities, pre-emption and repeated submissions."""

from cluster import ENDLESS, HELD_STEP, HOLDABLE, TWO_RANKS, losses
from harness import children, write_job

THREE_RANKS = {"parallelism": {"data": 3}, "training": {"steps": 20, "global_batch_size": 6}}


def start_order(cluster):
    jobs = cluster.json("list")["jobs"]
    return [job["name"] for job in sorted(jobs, key=lambda job: job["start_time"])]


def test_of_two_large_jobs_one_runs_and_the_other_holds_nothing_and_says_why(cluster):
    workers = [cluster.start_worker(name, slots=2) for name in ("first", "second")]
    with cluster.submit_held(**THREE_RANKS):
        waiting = cluster.submit(name="next", **THREE_RANKS)
        assert (waiting["state"], waiting["ranks"]) == ("pending", [])
        assert waiting["pending_reason"] == "needs 3 cpu slots, but 1 of 4 is free"
        assert waiting["pending_reason"] in cluster.client("list").stdout
        # It would fit, but a stream of such jobs would starve the large one.
        assert "next" in cluster.submit(name="small")["pending_reason"]
        assert sum(len(children(worker.pid)) for worker in workers) == 3
        slots = [slot for worker in cluster.json("workers")["workers"] for slot in worker["slots"]]
        assert sorted(str(slot["job"]) for slot in slots) == ["None", "tiny", "tiny", "tiny"]
        cluster.client("cancel", "small")
    cluster.finish("next")
    assert cluster.status()["state"] == "succeeded"


def test_jobs_start_by_priority_and_then_by_age(cluster):
    for name, priority in [("old", 0), ("young", 0), ("urgent", 5)]:
        assert cluster.submit(name=name, priority=priority)["priority"] == priority
    cluster.start_worker("node")
    cluster.finish("young")
    assert start_order(cluster) == ["urgent", "old", "young"]


def test_a_higher_priority_pre_empts_through_a_checkpoint(cluster, unbroken):
    cluster.start_worker("node", slots=2)
    low = {"parallelism": TWO_RANKS, "training": ENDLESS, "recovery": {"max_restarts": 0}}
    with cluster.hold(name="urgent") as urgent_hold:
        with cluster.submit_held(**low):
            cluster.submit(name="urgent", priority=1, **HOLDABLE)
            cluster.await_status(lambda job: job["stopping"], "the pre-emption")
            assert "tiny" in cluster.status("urgent")["pending_reason"]
        urgent_hold.wait()
        evicted = cluster.status()
        assert evicted["state"] == "pending"
        assert evicted["checkpoint"]["step"] == evicted["step"] >= HELD_STEP
        assert "urgent" in cluster.events("preempted")[0]["text"]

    cluster.finish("urgent")
    job = cluster.train_on_and_cancel()
    assert (job["restarts"], job["resumed_from"]) == (0, evicted["checkpoint"])
    assert losses(cluster.metrics()) == unbroken(job["step"], parallelism=TWO_RANKS)


def test_a_request_id_creates_one_job_however_often_it_is_sent(cluster):
    submit = ("submit", write_job(cluster.folder, **HOLDABLE), "--request-id", "nightly-1")
    first = cluster.json(*submit)
    with cluster.hold() as hold:
        cluster.start_worker("node")
        hold.wait()
        assert cluster.json(*submit)["id"] == first["id"]
    cluster.finish()
    cluster.kill_controller()
    cluster.start_controller()
    again = cluster.json(*submit)
    assert (again["id"], again["state"]) == (first["id"], "succeeded")
    assert len(cluster.json("list")["jobs"]) == 1
    assert cluster.json(*submit[:-1], "nightly-2")["id"] != first["id"]
