"""A controller, workers and ranks as real processes."""

import ipaddress
import json
import os
import signal
import socket
import sqlite3
import struct
import subprocess
import urllib.parse
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pytest
from harness import baton, children, is_running, train, wait_until, write_job

ENDLESS = {"steps": 10_000_000}
TWO_RANKS = {"data": 2, "expert": 2}


def first_json_line(process):
    def line():
        assert process.poll() is None, process.stderr_text()
        return process.stdout_text().endswith("\n")

    wait_until(line, "a daemon to start")
    return json.loads(process.stdout_text())


def fetch(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=30) as response:
        return response.read().decode()


def listening_addresses(pid):
    """The (IP address, port) of each TCP socket on which a process listens."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    found = []
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in sockets:
                host, port = fields[1].split(":")
                words = [int(host[i : i + 8], 16) for i in range(0, len(host), 8)]
                address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
                found.append((getattr(address, "ipv4_mapped", None) or address, int(port, 16)))
    return found


class Cluster:
    def __init__(self, folder, spawn):
        self.folder, self.spawn = folder, spawn
        self.address = self.metrics_address = "0"

    def start_controller(self, *options):
        """Starts a controller, on the ports and the state of the previous one if there was one."""
        self.controller = self.spawn(
            *("baton", "controller", "--json", "--state-dir", self.folder / "state", *options),
            *("--listen", self.address, "--metrics-listen", self.metrics_address),
        )
        started = first_json_line(self.controller)
        self.address, self.metrics_address = started["address"], started["metrics_address"]

    def start_worker(self, name, slots=1, **options):
        worker = self.spawn(
            *("baton", "worker", "--json", "--controller", self.address, "--name", name),
            *("--device", "cpu", "--slots", slots, "--threads", 1),
            **options,
        )
        first_json_line(worker)
        return worker

    def client(self, *arguments, **options):
        return baton(*arguments, "--controller", self.address, **options)

    def submit(self, **changes):
        return json.loads(self.client("submit", write_job(self.folder, **changes), "--json").stdout)

    def status(self, name="tiny"):
        return json.loads(self.client("status", name, "--json").stdout)

    def metrics(self, name="tiny"):
        lines = self.client("metrics", name, "--json").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def await_status(self, condition, what, name="tiny"):
        def check():
            status = self.status(name)
            assert status["state"] != "failed", status["error"]
            return status if condition(status) else None

        return wait_until(check, what)

    def await_step(self, step, name="tiny"):
        return self.await_status(lambda status: status["step"] >= step, f"step {step}", name)

    def scrape(self):
        return fetch(f"http://{self.metrics_address}/metrics")


@pytest.fixture
def cluster(tmp_path, spawn):
    cluster = Cluster(tmp_path, spawn)
    cluster.start_controller()
    return cluster


def losses(metrics):
    return [(step["step"], step["lm_loss"], step["grad_norm"]) for step in metrics]


def unbroken_losses(folder, steps, **changes):
    job = write_job(folder / "unbroken", training={"steps": steps}, **changes)
    return losses(train(job, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def test_a_job_waits_for_its_gang_and_trains_across_two_workers(cluster, spawn, tmp_path):
    submitted = cluster.submit(parallelism=TWO_RANKS)
    assert submitted["pending_reason"] == "needs 2 cpu slots, but no worker is connected"
    follower = spawn("baton", "metrics", "tiny", "-f", "--json", "--controller", cluster.address)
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
    assert losses(cluster.metrics()) == unbroken_losses(tmp_path, 6, parallelism=TWO_RANKS)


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


@pytest.mark.parametrize("rank", [0, 1])
def test_a_killed_rank_fails_the_job_with_its_own_error(cluster, rank):
    workers = {name: cluster.start_worker(name) for name in ("first", "second")}
    cluster.submit(parallelism=TWO_RANKS, training=ENDLESS)
    names = [place["worker"] for place in cluster.await_step(1)["ranks"]]
    engines = [children(workers[name].pid)[0] for name in names]
    os.kill(engines[rank], signal.SIGKILL)

    cluster.client("wait", "tiny", status=1)
    assert not any(map(is_running, engines))
    error = cluster.status()["error"]
    assert (error["rank"], error["worker"]) == (rank, names[rank])
    assert "killed by signal 9" in error["message"]
    assert 'baton_slots{device="cpu",state="free"} 2' in cluster.scrape()


def test_a_killed_worker_leaves_no_engine_and_fails_the_job_by_name(tmp_path, spawn):
    cluster = Cluster(tmp_path, spawn)
    cluster.start_controller("--worker-grace", 1)
    doomed, other = cluster.start_worker("doomed"), cluster.start_worker("other")
    cluster.submit(parallelism=TWO_RANKS, training=ENDLESS)
    cluster.await_step(1)
    engines = children(doomed.pid) + children(other.pid)
    # A frozen engine cannot notice that its socket has closed, so only the kernel can end it.
    os.kill(engines[0], signal.SIGSTOP)
    doomed.kill()

    cluster.client("wait", "tiny", status=1)
    assert not any(map(is_running, engines))
    assert cluster.status()["error"]["message"] == "worker doomed was lost: no contact for 1s"


def test_a_worker_that_is_asked_to_stop_loses_no_step(cluster, tmp_path):
    constant = {"decay": "constant", "warmup_steps": 0}
    leaving = cluster.start_worker("leaving")
    cluster.start_worker("staying")
    cluster.submit(parallelism=TWO_RANKS, training=ENDLESS, optimizer=constant)
    cluster.await_step(2)
    leaving.terminate()
    assert leaving.wait(90) == 0
    queued = cluster.await_status(lambda job: job["state"] == "pending", "the queue")
    assert queued["checkpoint"]["step"] == queued["step"]
    assert "worker leaving shut down" in queued["notices"][-1]["text"]

    cluster.start_worker("spare")
    assert cluster.await_step(queued["step"] + 2)["attempt"] == 2
    cluster.client("cancel", "tiny")
    steps = cluster.status()["step"]
    expected = unbroken_losses(tmp_path, steps, parallelism=TWO_RANKS, optimizer=constant)
    assert losses(cluster.metrics()) == expected


def test_training_goes_on_without_the_controller_and_no_metric_is_missing(cluster, tmp_path):
    worker = cluster.start_worker("node", slots=2)
    cluster.submit(parallelism=TWO_RANKS, training=ENDLESS, checkpoint={"interval": 10})
    cluster.submit(name="next")
    cluster.await_step(2)
    engines = children(worker.pid)
    cluster.controller.kill()
    cluster.controller.wait()

    def newest_save():
        saves = (tmp_path / "tiny").glob("attempt-*/step-*")
        return max((int(save.name.removeprefix("step-")) for save in saves), default=0)

    target = newest_save() + 20
    wait_until(lambda: newest_save() >= target, "checkpoints without a controller")
    cluster.start_controller()
    assert cluster.await_step(target)["attempt"] == 1
    assert children(worker.pid) == engines

    cluster.client("cancel", "tiny")
    steps = [step["step"] for step in cluster.metrics()]
    assert steps == list(range(1, cluster.status()["step"] + 1))
    cluster.client("wait", "next")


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
    def grpcurl(*arguments, data=None):
        command = ["grpcurl", "-plaintext", *(["-d", json.dumps(data)] if data else [])]
        command += [cluster.address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert {"baton.v1.JobService", "grpc.health.v1.Health"} <= set(grpcurl("list").stdout.split())
    for service in ("", "baton.v1.JobService"):
        health = grpcurl("grpc.health.v1.Health/Check", data={"service": service})
        assert health.returncode == 0, health.stderr
        assert json.loads(health.stdout) == {"status": "SERVING"}

    cluster.submit()
    job = json.loads(grpcurl("baton.v1.JobService/GetJob", data={"job": "tiny"}).stdout)["job"]
    assert job["state"] == "JOB_STATE_PENDING"
    refused = grpcurl("baton.v1.JobService/SubmitJob", data={"spec": {"name": "empty"}}).stderr
    assert "InvalidArgument" in refused
    assert "training.steps" in refused


def test_prometheus_scrapes_a_running_job_and_its_last_step(cluster, spawn, tmp_path):
    target = {"job_name": "baton", "static_configs": [{"targets": [cluster.metrics_address]}]}
    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [target]}))
    prometheus = spawn(
        *("prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}"),
        "--web.listen-address=127.0.0.1:0",
    )
    cluster.start_worker("node")
    cluster.submit(training=ENDLESS)
    ((_, port),) = wait_until(lambda: listening_addresses(prometheus.pid), "Prometheus")

    def scraped():
        query = urllib.parse.urlencode({"query": '{job="baton", job_name="tiny"}'})
        with suppress(OSError):  # It answers 503 while it starts.
            answer = json.loads(fetch(f"http://127.0.0.1:{port}/api/v1/query?{query}"))
            series = answer["data"]["result"]
            return series if any("expert" in entry["metric"] for entry in series) else None

    series = wait_until(scraped, "a scrape with a step")

    def values(name, **labels):
        wanted = {"__name__": f"baton_job_{name}", **labels}.items()
        return [float(entry["value"][1]) for entry in series if wanted <= entry["metric"].items()]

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
