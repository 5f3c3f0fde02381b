"""A controller, workers and ranks as real processes."""

import functools
import json
import os
import signal
import socket
import sqlite3
from contextlib import closing

import pytest
from cluster import ENDLESS, TWO_RANKS, grpcurl, losses
from harness import baton, children, is_running, wait_until, write_job
from processes import listening_addresses
from prometheus import Prometheus, target


def test_a_job_waits_for_its_gang_and_trains_across_two_workers(cluster, unbroken):
    submitted = cluster.submit(parallelism=TWO_RANKS)
    assert submitted["pending_reason"] == "needs 2 cpu slots, but no worker is connected"
    follower = cluster.start_client("metrics", "tiny", "-f", "--json")
    first = cluster.start_worker("first")
    cluster.await_status(lambda job: "have 1 cpu slot" in job["pending_reason"], "a new reason")
    assert children(first.pid) == []

    second = cluster.start_worker("second")
    cluster.client("wait", "tiny")
    assert children(first.pid) == children(second.pid) == []
    status = cluster.status(submitted["id"])
    assert (status["state"], status["step"], status["checkpoint"]["step"]) == ("succeeded", 6, 6)
    assert {rank["worker"] for rank in status["ranks"]} == {"first", "second"}
    assert (status["runtime"]["backend"], status["runtime"]["threads_per_rank"]) == ("gloo", 1)
    assert follower.wait(60) == 0
    assert [json.loads(line) for line in follower.stdout_text().splitlines()] == cluster.metrics()
    assert losses(cluster.metrics()) == unbroken(6, parallelism=TWO_RANKS)


def test_cancel_saves_and_frees_the_slots_and_a_resubmitted_job_resumes(cluster):
    cluster.start_worker("node", slots=3)
    cancelled = cluster.submit(parallelism=TWO_RANKS, training=ENDLESS)
    cluster.await_step(2)
    queued = cluster.submit(name="next", parallelism=TWO_RANKS)
    assert queued["pending_reason"] == "needs 2 cpu slots, but 1 of 3 is free"
    clash = write_job(cluster.folder, name="clash", checkpoint={"directory": "tiny"})
    refusal = cluster.client("submit", clash, "--skip-file-checks", status=None)
    assert refusal.returncode != 0
    assert "the live job tiny owns the checkpoint directory" in refusal.stderr

    cluster.client("cancel", "tiny")
    cluster.client("wait", "tiny", status=1)
    stopped, before = cluster.status(), cluster.metrics()
    assert (stopped["state"], stopped["checkpoint"]["step"]) == ("cancelled", stopped["step"])
    cluster.client("wait", "next")

    resumed = cluster.submit(training={"steps": stopped["step"] + 2})
    cluster.client("wait", "tiny")
    assert cluster.status()["resumed_from"] == stopped["checkpoint"]
    after = cluster.metrics()
    assert [step["step"] for step in after] == list(range(1, stopped["step"] + 3))
    assert losses(after[:-2]) == losses(before)
    listed = json.loads(cluster.client("list", "--json").stdout)["jobs"]
    assert [(job["id"], job["state"]) for job in listed] == [
        (resumed["id"], "succeeded"),
        (queued["id"], "succeeded"),
        (cancelled["id"], "cancelled"),
    ]


def test_a_cancel_that_cannot_save_says_so(cluster):
    cluster.start_worker("node")
    cluster.submit(training=ENDLESS, checkpoint={"interval": 0})
    cluster.await_step(1)
    (cluster.folder / "tiny").rename(cluster.folder / "moved")
    (cluster.folder / "tiny").touch()
    assert "saving the checkpoint of step" in cluster.client("cancel", "tiny", status=1).stderr


def test_a_forced_cancel_ends_a_frozen_rank(cluster):
    worker = cluster.start_worker("node")
    cluster.submit(training=ENDLESS)
    cluster.await_step(1)
    (engine,) = children(worker.pid)
    os.kill(engine, signal.SIGSTOP)
    cluster.client("cancel", "tiny", "--no-wait")
    assert (cluster.status()["state"], cluster.status()["stopping"]) == ("running", True)
    cluster.client("cancel", "tiny", "--force")
    assert cluster.status()["state"] == "cancelled"
    assert not is_running(engine)


def test_a_state_directory_and_a_port_serve_one_controller(cluster, tmp_path):
    def refusal(state, listen="0", metrics="0"):
        options = ["--state-dir", tmp_path / state, "--listen", listen, "--metrics-listen", metrics]
        return baton("controller", *options, status=1).stderr

    assert f"another controller is using {tmp_path / 'state'}" in refusal("state")
    assert f"{cluster.address}: Address already in use" in refusal("new", listen=cluster.address)
    taken = cluster.metrics_address
    assert f"{taken}: Address already in use" in refusal("new", metrics=taken)
    with closing(sqlite3.connect(tmp_path / "new" / "baton.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "has schema version 99" in refusal("new")


def test_everything_stays_on_loopback_and_ignores_proxies(cluster):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        proxies = dict.fromkeys(["http_proxy", "https_proxy", "grpc_proxy"], proxy)
        environment = os.environ | proxies | {"no_proxy": "", "no_grpc_proxy": ""}
        worker = cluster.start_worker("node", slots=2, env=environment)
        cluster.submit(parallelism=TWO_RANKS, training=ENDLESS)
        cluster.await_step(1)
        cluster.client("list", env=environment)

    assert len(listening_addresses(cluster.controller.pid)) == 2
    assert listening_addresses(worker.pid) == []
    for pid in [cluster.controller.pid, *children(worker.pid)]:
        assert {str(host) for host, _ in listening_addresses(pid)} == {"127.0.0.1"}


def test_grpcurl_finds_health_and_the_api_by_reflection(cluster):
    call = functools.partial(grpcurl, cluster.address)

    assert {"baton.v1.JobService", "grpc.health.v1.Health"} <= set(call("list").stdout.split())
    for service in ("", "baton.v1.JobService"):
        health = call("grpc.health.v1.Health/Check", {"service": service})
        assert health.returncode == 0, health.stderr
        assert json.loads(health.stdout) == {"status": "SERVING"}

    cluster.submit()
    job = json.loads(call("baton.v1.JobService/GetJob", {"job": "tiny"}).stdout)["job"]
    assert job["state"] == "JOB_STATE_PENDING"
    refused = call("baton.v1.JobService/SubmitJob", {"spec": {"name": "empty"}}).stderr
    assert "InvalidArgument" in refused
    assert "training.steps" in refused


def test_prometheus_scrapes_a_running_job_and_its_last_step(cluster, spawn, tmp_path):
    prometheus = Prometheus(tmp_path, spawn, [target(cluster.metrics_address)])
    cluster.start_worker("node")
    cluster.submit(training=ENDLESS)

    def scraped():
        series = prometheus.query('{job="baton", job_name="tiny"}')
        return series if any("expert" in labels for labels, _ in series) else None

    series = wait_until(scraped, "a scrape with a step")

    def values(name, **labels):
        wanted = {"__name__": f"baton_job_{name}", **labels}.items()
        return [value for found, value in series if wanted <= found.items()]

    cluster.client("cancel", "tiny", "--force")
    step = cluster.metrics()[int(values("step")[0]) - 1]
    for name in ("lm_loss", "grad_norm", "learning_rate", "tokens_per_second", "step_seconds"):
        assert values(name) == [pytest.approx(step[name])]
    forward = step["phase_seconds"]["forward"]
    assert values("phase_seconds", phase="forward") == [pytest.approx(forward)]
    for layer in "01":
        tokens = values("expert_tokens", layer=layer)
        # Each of 8 x 16 tokens goes to 2 of 4 experts.
        assert (len(tokens), sum(tokens)) == (4, 8 * 16 * 2)
    assert 'baton_job_running{job_name="tiny"} 0' in cluster.scrape()
    assert 'baton_job_lm_loss{job_name="tiny"}' in cluster.scrape()
    assert 'baton_jobs{state="cancelled"} 1' in cluster.scrape()


def test_an_automatic_layout_is_chosen_for_the_free_slots(cluster):
    cluster.submit(parallelism="auto")
    assert cluster.status()["job"]["parallelism"] == {"automatic": True}
    cluster.start_worker("only", slots=2)
    status = cluster.await_status(lambda status: status["state"] == "succeeded", "the job to end")
    layout = status["job"]["parallelism"]
    assert status["world_size"] == layout["data"] * layout["tensor"] * layout["pipeline"] == 2
    assert f"layout is data {layout['data']}, tensor" in cluster.client("status", "tiny").stdout

    # It stays automatic when something else changes.
    cluster.client("cordon", "only", "--slot", 1)
    cluster.client("resume", "tiny", "--steps", 8)
    assert cluster.finish()["world_size"] == 1
