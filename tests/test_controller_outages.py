"""A controller that dies, loses its state or fills its disk never stops training."""

import json

from cluster import ENDLESS, HOLDABLE, TWO_RANKS, losses
from harness import children, merged, wait_until, write_job
from proxy import Proxy


def newest_save(cluster):
    manifests = (cluster.folder / "tiny").glob("attempt-*/step-*/manifest.json")
    return max((int(path.parent.name.removeprefix("step-")) for path in manifests), default=0)


def test_training_goes_on_without_the_controller_and_no_metric_is_missing(cluster, unbroken):
    worker = cluster.start_worker("node", slots=2)
    hold = cluster.submit_held(parallelism=TWO_RANKS, training=ENDLESS)
    cluster.submit(name="next")
    events = cluster.start_client("events", "tiny", "--follow", "--json")
    wait_until(events.stdout_text, "the first events")
    engines = children(worker.pid)
    cluster.kill_controller()

    # One save runs at a time, so training cannot get far past this one.
    with cluster.faults.block("write", "*/step-00000035/*"):
        hold.lift()
        wait_until(lambda: newest_save(cluster) == 30, "checkpoints without a controller")
        cluster.start_controller()
        assert cluster.await_step(35)["attempt"] == 1
        assert children(worker.pid) == engines

    steps = cluster.train_on_and_cancel()["step"]
    assert losses(cluster.metrics()) == unbroken(steps, parallelism=TWO_RANKS)
    cluster.finish("next")
    assert events.wait(60) == 0
    followed = [json.loads(line) for line in events.stdout_text().splitlines()]
    assert followed == cluster.json_lines("events", "tiny")


def test_a_full_state_disk_does_not_stop_training(cluster, unbroken):
    cluster.start_worker("node")
    hold = cluster.submit_held()
    with cluster.faults.fail("write", "*/state/baton.db*") as full_disk:
        hold.lift()
        wait_until(lambda: newest_save(cluster) == 20, "the last checkpoint")
        full_disk.wait()
        refusal = cluster.client("submit", write_job(cluster.folder, name="next"), status=1)
        assert "full" in refusal.stderr
        assert "may be queued" not in refusal.stderr
        cluster.await_status(lambda job: job["warnings"], "a warning")
    cluster.await_status(lambda job: not job["warnings"], "the warning to go")
    assert cluster.finish()["attempt"] == 1
    assert losses(cluster.metrics()) == unbroken(20)
    assert [job["name"] for job in cluster.json("list")["jobs"]] == ["tiny"]


def test_a_job_resubmitted_to_an_empty_controller_resumes_from_its_manifest(cluster, unbroken):
    worker = cluster.start_worker("node")
    with cluster.submit_held(training=ENDLESS):
        cluster.kill_controller()
        cluster.start_controller(state="empty")
        cluster.await_worker("node")
        assert cluster.json("list")["jobs"] == []
    wait_until(lambda: not children(worker.pid), "the unknown rank to save and stop")
    saved = newest_save(cluster)
    assert saved >= HOLDABLE["trace"]["step"]

    cluster.submit(**merged(HOLDABLE, {"training": {"steps": saved + 3}}))
    assert cluster.finish()["resumed_from"]["step"] == saved
    assert losses(cluster.metrics()) == unbroken(saved + 3)


def test_a_submit_whose_answer_is_lost_creates_one_job(cluster, spawn):
    with Proxy(cluster.address) as network:
        with cluster.faults.block("sync", "*/state/baton.db*") as storing:
            job = write_job(cluster.folder)
            submit = spawn("baton", "submit", job, "--json", "--controller", network.address)
            storing.wait()
            network.cut()
            wait_until(lambda: "Lost the controller" in submit.stderr_text(), "the loss")
        network.restore()
        assert submit.wait(90) == 0
    (listed,) = cluster.json("list")["jobs"]
    assert listed["id"] == json.loads(submit.stdout_text())["id"]
