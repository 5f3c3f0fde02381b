"""Ranks and workers that die, freeze or are cut off. The losses must be an unbroken run's."""

import os
import resource
import signal

import pytest
from cluster import ENDLESS, HELD_STEP, SAVED_STEP, TWO_RANKS, losses
from harness import children, is_running, merged, process_fields, wait_until, write_job
from proxy import Proxy

SHORT_GRACE = ("--worker-grace", 3)


def start_pair(cluster, **changes):
    """Holds a job of two ranks, each on its own worker."""
    cluster.start_worker("first")
    cluster.start_worker("second")
    return cluster.submit_held(**merged({"parallelism": TWO_RANKS}, changes))


def first_failure(cluster):
    return wait_until(lambda: cluster.events("failure"), "a failure")[0]["failure"]


def file_contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("rank", [0, 1])
def test_a_killed_rank_is_named_and_replaced(cluster, unbroken, rank):
    start_pair(cluster)
    follower = cluster.start_client("metrics", "tiny", "--follow")
    waiter = cluster.start_client("wait", "tiny")
    wait_until(lambda: waiter.stderr_text() and follower.stdout_text(), "the clients")
    worker = cluster.status()["ranks"][rank]["worker"]
    engines = [cluster.engine(0), cluster.engine(1)]
    os.kill(engines[rank], signal.SIGKILL)

    job = cluster.finish()
    assert (job["attempt"], job["restarts"], job["error"]) == (2, 1, None)
    assert job["resumed_from"]["step"] == SAVED_STEP
    assert losses(cluster.metrics()) == unbroken(20, parallelism=TWO_RANKS)
    failure = job["last_failure"]
    assert (failure["kind"], failure["rank"], failure["worker"]) == ("crash", rank, worker)
    assert (failure["node"], failure["device"]) == (os.uname().nodename, "cpu slot 0")
    assert "killed by signal 9" in failure["message"]
    assert len(failure["ranks"]) == 2
    assert not any(map(is_running, engines))
    assert 'baton_slots{device="cpu",state="free"} 2' in cluster.scrape()

    assert (waiter.wait(60), follower.wait(60)) == (0, 0)
    assert f"Attempt 1 failed: rank {rank} on {worker}: " in waiter.stderr_text()
    assert "succeeded at step 20/20 after 1 restart" in waiter.stdout_text()
    rows = follower.stdout_text().splitlines()[1:]
    assert [int(row.split()[0]) for row in rows] == list(range(1, 21))


def test_a_killed_worker_leaves_no_engine_and_a_spare_takes_over(cluster, unbroken):
    hold = start_pair(cluster)
    cluster.start_worker("spare")
    doomed = cluster.status()["ranks"][1]["worker"]
    engines = [cluster.engine(0), cluster.engine(1)]
    # A frozen engine cannot notice that its socket has closed, so only the kernel can end it.
    os.kill(engines[1], signal.SIGSTOP)
    cluster.workers[doomed].kill()
    hold.lift()

    job = cluster.finish()
    assert "spare" in {rank["worker"] for rank in job["ranks"]}
    assert (job["last_failure"]["kind"], job["last_failure"]["worker"]) == ("worker_lost", doomed)
    assert f"worker {doomed} was lost" in job["last_failure"]["message"]
    assert not any(map(is_running, engines))
    assert losses(cluster.metrics()) == unbroken(20, parallelism=TWO_RANKS)


def test_a_frozen_worker_that_returns_cannot_touch_the_new_attempt(start_cluster, unbroken):
    cluster = start_cluster(*SHORT_GRACE)
    frozen = cluster.start_worker("frozen", slots=2)
    old_hold = cluster.submit_held(parallelism=TWO_RANKS, checkpoint={"keep": 1})
    new_hold = cluster.hold()
    old_engines = children(frozen.pid)
    frozen.send_signal(signal.SIGSTOP)
    waiting = cluster.await_status(lambda job: job["pending_reason"], "the worker to be lost")
    assert (waiting["state"], waiting["last_failure"]["kind"]) == ("recovering", "worker_lost")

    cluster.start_worker("spare", slots=2)
    cluster.await_hold(new_hold)
    new_attempt = cluster.folder / "tiny/attempt-0002"
    last_save = cluster.faults.block("rename", "*/attempt-0002/step-00000020/manifest*")
    new_hold.lift()
    last_save.wait()
    cluster.await_step(20)
    status, metrics, files = cluster.status(), cluster.metrics(), file_contents(new_attempt)
    assert any(path.name == "manifest.json" for path in files)

    # The old ranks train, save and prune as far as they can, and then their worker reports it all.
    old_hold.lift()
    wait_until(lambda: not any(map(is_running, old_engines)), "the old ranks to end")
    frozen.send_signal(signal.SIGCONT)
    cluster.await_worker("frozen")
    frozen.terminate()
    assert frozen.wait(90) == 0
    assert file_contents(new_attempt) == files
    assert (cluster.status(), cluster.metrics()) == (status, metrics)

    last_save.lift()
    assert cluster.finish()["checkpoint"]["path"] == str(new_attempt / "step-00000020")
    assert losses(cluster.metrics()) == unbroken(20, parallelism=TWO_RANKS)


def test_a_frozen_rank_is_named(start_cluster, unbroken):
    cluster = start_cluster(*SHORT_GRACE)
    hold = start_pair(cluster)
    frozen = cluster.engine(1)
    os.kill(frozen, signal.SIGSTOP)
    hold.lift()

    cluster.finish()
    failure = first_failure(cluster)
    assert (failure["kind"], failure["rank"]) == ("hang", 1)
    assert failure["ranks"][0]["waiting"]
    assert not is_running(frozen)
    assert losses(cluster.metrics()) == unbroken(20, parallelism=TWO_RANKS)


def test_a_hung_rank_is_named_with_its_operation(cluster, unbroken):
    start_pair(cluster, recovery={"step_timeout": 3})
    cluster.finish()
    failure = first_failure(cluster)
    assert (failure["kind"], failure["rank"], failure["step"]) == ("hang", 0, HELD_STEP)
    hung, peer = failure["ranks"]
    assert (hung["phase"], hung["waiting"], peer["waiting"]) == ("step", False, True)
    assert f"in step {HELD_STEP} (writing the trace)" in failure["message"]
    assert peer["collectives"] > hung["collectives"] > 0
    assert peer["last_collective"] in cluster.client("status", "tiny").stdout
    assert losses(cluster.metrics()) == unbroken(20, parallelism=TWO_RANKS)


def test_a_stuck_save_is_a_hang_though_training_goes_on(cluster, unbroken):
    cluster.start_worker("node", slots=2)
    cluster.faults.block("write", "*/step-00000005/model-00001.safetensors", times=1)
    settings = {"checkpoint": {"interval": 5}, "recovery": {"save_timeout": 3}}
    cluster.submit(parallelism=TWO_RANKS, training={"steps": 20}, **settings)
    cluster.finish()
    failure = first_failure(cluster)
    assert (failure["kind"], failure["rank"], failure["ranks"][1]["saving_step"]) == ("hang", 1, 5)
    assert failure["ranks"][1]["step"] > 5
    assert losses(cluster.metrics()) == unbroken(20, parallelism=TWO_RANKS)


def test_a_restart_on_a_full_disk_waits_for_room(cluster, unbroken):
    cluster.start_worker("node")
    cluster.submit_held(recovery={"max_restarts": 1})
    with cluster.faults.fail("write", "*/owner.json.partial") as full_disk:
        os.kill(cluster.engine(0), signal.SIGKILL)
        job = cluster.await_status(lambda job: job["warnings"], "a warning")
        assert "waits for room" in job["warnings"][0]
        full_disk.wait(count=3)
    assert cluster.finish()["attempt"] == 2
    assert losses(cluster.metrics()) == unbroken(20)


def test_a_restart_that_sees_no_checkpoint_does_not_start_afresh(cluster, unbroken):
    cluster.start_worker("node")
    cluster.submit_held(recovery={"max_restarts": 1})
    directory = cluster.folder / "tiny"
    unmounted = directory.rename(cluster.folder / "elsewhere")
    os.kill(cluster.engine(0), signal.SIGKILL)
    job = cluster.json("wait", "tiny", status=1)
    assert "holds no checkpoint, although this job saved one" in job["error"]["message"]
    assert not directory.exists()

    unmounted.rename(directory)
    cluster.client("resume", "tiny")
    assert cluster.finish()["resumed_from"]["step"] == SAVED_STEP
    assert losses(cluster.metrics()) == unbroken(20)


def test_a_short_cut_in_the_connection_costs_nothing(cluster, unbroken):
    with Proxy(cluster.address) as network:
        cluster.start_worker("node", through=network)
        hold = cluster.submit_held()
        network.cut()
        hold.lift()
        last = cluster.folder / "tiny/attempt-0001/step-00000020/manifest.json"
        wait_until(last.exists, "the job to end while it is cut off")
        assert cluster.status()["step"] == HELD_STEP - 1
        network.restore()
        assert cluster.finish()["attempt"] == 1
    assert losses(cluster.metrics()) == unbroken(20)


def test_a_worker_that_stays_cut_off_is_replaced_and_its_ranks_killed(start_cluster, unbroken):
    cluster = start_cluster(*SHORT_GRACE)
    with Proxy(cluster.address) as network:
        cluster.start_worker("remote", through=network)
        cluster.submit_held()
        stale = cluster.engine(0)
        cluster.start_worker("spare")
        network.stall()
        job = cluster.finish()
        assert (job["ranks"][0]["worker"], job["last_failure"]["worker"]) == ("spare", "remote")
        assert is_running(stale)
        network.restore()
        wait_until(lambda: not is_running(stale), "the stale rank to be killed")
    assert losses(cluster.metrics()) == unbroken(20)


def test_a_job_shrinks_without_a_spare_and_grows_back(start_cluster, unbroken):
    cluster = start_cluster("--grow-delay", 0, *SHORT_GRACE)
    hold = start_pair(cluster, parallelism={"min_data": 1}, training=ENDLESS)
    shrunk_hold = cluster.hold()
    cluster.worker_of(1).kill()
    # Rank 0 stays held, so that the job loses its steps, and it is the worker that was lost.
    os.kill(hold.wait(), signal.SIGKILL)
    shrunk = cluster.await_hold(shrunk_hold)
    assert (shrunk["layout"]["data"], shrunk["layout"]["expert"], len(shrunk["ranks"])) == (1, 1, 1)
    assert shrunk["job"]["parallelism"]["data"] == 2
    assert "(shrunk from data 2)" in cluster.client("status", "tiny").stdout

    cluster.start_worker("returned")
    cluster.await_status(lambda job: job["stopping"], "the job to stop for more slots")
    shrunk_hold.lift()
    grown = cluster.await_status(
        lambda job: len(job["ranks"]) == 2 and job["resumed_from"]["step"] >= HELD_STEP, "growth"
    )
    assert (grown["layout"]["data"], grown["layout"]["expert"], grown["restarts"]) == (2, 2, 1)
    steps = cluster.train_on_and_cancel()["step"]
    resized = cluster.events("resized")
    assert "shrank from data 2 to data 1" in resized[0]["text"]
    assert "grew from data 1 to data 2" in resized[-1]["text"]

    found, expected = losses(cluster.metrics()), unbroken(HELD_STEP, parallelism=TWO_RANKS)
    assert [step[0] for step in found] == list(range(1, steps + 1))
    assert found[:SAVED_STEP] == expected[:SAVED_STEP]
    for step in range(SAVED_STEP, SAVED_STEP + 3):
        assert found[step] == pytest.approx(expected[step], rel=0, abs=1e-4)


def test_the_restart_limit_fails_the_job_which_can_be_resumed(cluster, unbroken):
    cluster.start_worker("node")
    first = cluster.submit_held(recovery={"max_restarts": 1})
    second = cluster.hold()
    os.kill(first.wait(), signal.SIGKILL)
    os.kill(second.wait(), signal.SIGKILL)
    failed = cluster.json("wait", "tiny", status=1)
    assert (failed["state"], failed["attempt"], failed["restarts"]) == ("failed", 2, 1)
    assert "killed by signal 9" in failed["error"]["message"]
    assert "max_restarts" in failed["error"]["message"]

    cluster.client("resume", "tiny")
    job = cluster.finish()
    assert (job["id"], job["error"]) == (failed["id"], None)
    assert losses(cluster.metrics()) == unbroken(20)


def test_a_slot_that_keeps_failing_is_quarantined(start_cluster):
    cluster = start_cluster("--quarantine-after", 2, "--restart-backoff", 0)
    cluster.start_worker("node")
    with cluster.faults.kill("open", "*/corpus.txt", times=2, program="baton-engine"):
        cluster.submit()
        cluster.await_status(lambda job: "quarantined" in (job["pending_reason"] or ""), "a reason")
    (slot,) = cluster.json("workers", "node")["workers"][0]["slots"]
    assert (slot["quarantined"], slot["job"]) == (True, None)
    assert "killed by signal 9" in slot["reason"]
    cluster.client("uncordon", "node", "--slot", 0)
    assert cluster.finish()["restarts"] == 2


def test_a_fault_that_repeats_at_one_step_fails_the_job_with_its_output(start_cluster, unbroken):
    cluster = start_cluster("--restart-backoff", 0)
    cluster.start_worker("node", slots=2)
    hold = cluster.submit_held(recovery={"max_restarts": 100})
    for attempt in (1, 2, 3):
        engine = hold.wait()
        if attempt < 3:
            hold = cluster.hold()
        resource.prlimit(engine, resource.RLIMIT_CORE, (0, 0))
        wait_until(lambda: HELD_STEP in cluster.steps_under_way(), "a heartbeat from the hold")
        os.kill(engine, signal.SIGABRT)
        wait_until(lambda: len(cluster.events("failure")) >= attempt, "the failure")  # noqa: B023

    result = cluster.client("wait", "tiny", status=1)
    error = cluster.status()["error"]
    assert (error["kind"], error["attempt"], error["step"]) == ("crash", 3, HELD_STEP)
    assert "signal 6" in error["message"]
    assert "SIGABRT" in error["log_tail"]
    assert "SIGABRT" in result.stderr

    cluster.client("resume", "tiny")
    cluster.finish()
    assert losses(cluster.metrics()) == unbroken(20)


def test_running_out_of_memory_fails_at_once_and_a_smaller_batch_resumes(cluster):
    cluster.start_worker("node")
    model = {"moe": {"expert_hidden_size": 8192}}
    # The experts' activations take 8 GiB.
    too_large = {"global_batch_size": 4096, "micro_batch_size": 4096}
    with cluster.faults.block("open", "*/corpus.txt", program="baton-engine") as starting:
        cluster.submit(model=model, training=too_large)
        engine = starting.wait()
        limit = int(process_fields(engine)[20]) + 2**31
        resource.prlimit(engine, resource.RLIMIT_AS, (limit, limit))
    failed = cluster.json("wait", "tiny", status=1)
    assert (failed["error"]["kind"], failed["attempt"]) == ("out_of_memory", 1)

    smaller = write_job(cluster.folder, model=model, training={"steps": 1})
    cluster.client("resume", "tiny", "--file", smaller)
    assert cluster.finish()["step"] == 1
