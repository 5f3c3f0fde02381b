"""`baton doctor --workers` and the daemons' health ports, on loopback."""

import os
import shutil

from cluster import ENDLESS, first_json_line, grpcurl
from harness import baton, children, wait_until


def summary(report):
    return [(one["check"], one["subject"], one["status"]) for one in report["findings"]]


def test_free_workers_are_checked_and_measured_and_a_busy_one_is_left_alone(cluster):
    report = cluster.json("doctor", "--workers", status=1)
    assert summary(report) == [("workers", None, "failed")]
    cluster.start_worker("busy")
    cluster.submit(training=ENDLESS)
    free = [cluster.start_worker(name) for name in "abc"]

    report = cluster.json("doctor", "--workers")
    found = summary(report)
    assert ("workers", "busy", "skipped") in found
    assert [subject for check, subject, _ in found if check == "kernels"] == list("abc")
    assert ("collectives", "gloo", "ok") in found
    network = report["network"]
    assert [(one["name"], one["address"], one["transport"]) for one in network["workers"]] == [
        (name, "127.0.0.1", "Gloo over TCP on lo") for name in "abc"
    ]
    assert all(one["receive_bytes_per_second"] > 0 for one in network["workers"])
    assert network["all_reduce_bytes_per_second"] > 0 < network["all_to_all_bytes_per_second"]
    wait_until(lambda: not any(children(worker.pid) for worker in free), "the children to end")
    assert cluster.train_on_and_cancel()["restarts"] == 0

    alone = cluster.json("doctor", "--workers", "b")
    assert summary(alone) == [("kernels", "b", "ok"), ("collectives", "gloo", "skipped")]
    assert alone["network"] is None
    assert 'named "d"' in cluster.client("doctor", "--workers", "a", "d", status=1).stderr
    assert "--controller requires --workers" in cluster.client("doctor", status=2).stderr


def start_worker_with(cluster, spawn, engine):
    options = ("--device", "cpu", "--name", "a", "--engine", engine)
    worker = spawn("baton", "worker", *options, "--controller", cluster.address)
    cluster.await_worker("a")
    return worker


def engine_whose_doctor_runs(command, folder):
    engine = folder / "engine"
    engine.write_text(f'#!/bin/sh\n[ "$1" = --doctor ] || exec baton-engine\n{command}\n')
    engine.chmod(0o755)
    return engine


def test_a_child_that_hangs_is_named_and_ended(cluster, spawn, tmp_path):
    worker = start_worker_with(cluster, spawn, engine_whose_doctor_runs("exec sleep 200", tmp_path))
    doctor = cluster.client("doctor", "--workers", "--timeout", 2, status=1)
    assert "no answer within 2s" in doctor.stdout
    wait_until(lambda: not children(worker.pid), "the child to end")


def test_a_child_that_cannot_be_ended_does_not_hold_up_its_worker(cluster, spawn, tmp_path):
    # Like a child that is stuck in a driver, the reader keeps the channel open after the kill.
    os.mkfifo(release := tmp_path / "release")
    stuck = f"setsid timeout 200 cat {release} & wait"
    start_worker_with(cluster, spawn, engine_whose_doctor_runs(stuck, tmp_path))
    assert "no answer" in cluster.client("doctor", "--workers", "--timeout", 1, status=1).stdout
    cluster.submit()
    cluster.client("wait", "tiny", "--timeout", 100)
    release.write_text("")


def test_the_engine_that_is_examined_is_the_one_that_ranks_run(cluster, spawn, tmp_path):
    engine = shutil.copy(shutil.which("baton-engine"), tmp_path)
    start_worker_with(cluster, spawn, engine)
    os.remove(engine)
    assert ("kernels", "a", "ok") in summary(cluster.json("doctor", "--workers"))


def health(address, service):
    result = grpcurl(address, "grpc.health.v1.Health/Check", {"service": service})
    assert result.returncode == 0, result.stderr
    return '"SERVING"' in result.stdout


def test_a_worker_without_its_controller_is_live_but_not_ready(start_cluster, spawn):
    cluster = start_cluster("--health-listen", 0)
    port = first_json_line(cluster.controller)["health_address"]
    assert all(health(port, service) for service in ("", "liveness", "readiness"))
    assert "no answer" in baton("list", "--controller", port, status=1).stderr

    command = ["baton", "worker", "--json", "--device", "cpu", "--controller", cluster.address]
    assert port in baton(*command[1:], "--health-listen", port, status=1).stderr
    port = first_json_line(spawn(*command, "--health-listen", 0))["health_address"]
    wait_until(lambda: health(port, "readiness"), "the worker to be ready")
    cluster.kill_controller()
    wait_until(lambda: not health(port, "readiness"), "the worker to notice")
    assert health(port, "liveness")
