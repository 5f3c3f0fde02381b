"""TLS, tokens, confined paths and limits, with real processes on loopback."""

import json
import os
import signal
import socket
from pathlib import Path

from cluster import ENDLESS, fetch
from guarded import ROLES
from harness import baton, baton_json, children, wait_until, write_job
from processes import listening_addresses


def await_log(process, text):
    wait_until(lambda: text in process.stderr_text(), f"`{text}` in a log")


def test_a_job_trains_over_tls_and_no_token_leaks(guard, keys, tmp_path):
    head = guard()
    variables = {"BATON_CONTROLLER": head.address, "BATON_TLS_CA": str(keys / "ca.crt")}
    worker = head.worker(env=os.environ | variables | {"BATON_TOKEN": head.token("worker")})
    admin = os.environ | variables | {"BATON_TOKEN_FILE": str(keys / "admin")}
    baton("submit", write_job(tmp_path, training=ENDLESS), env=admin)
    wait_until(lambda: head.step() > 0, "a step")

    (engine,) = children(worker.pid)
    assert b"BATON_TOKEN" not in Path(f"/proc/{engine}/environ").read_bytes()
    refusal = head.client("reader", "cancel", "tiny", status=1).stderr
    assert "needs the admin token, but got the reader token" in refusal
    assert baton_json("cancel", "tiny", env=admin)["state"] == "cancelled"

    written = [head.controller.stderr_text(), worker.stderr_text(), worker.stdout_text(), refusal]
    written += [file.read_text("latin-1") for file in (tmp_path / "state").iterdir()]
    assert not [role for role in ROLES if any(head.token(role) in text for text in written)]


def test_each_wrong_credential_is_explained(guard, keys):
    head = guard()

    def refusal(*flags, address=head.address):
        return baton("list", "--controller", address, *flags, status=1).stderr

    trust, token = ("--tls-ca", keys / "ca.crt"), ("--token-file", keys / "reader")
    assert "needs a token; give --token-file" in refusal(*trust)
    assert "does not know this token" in refusal(*trust, "--token-file", keys / "stranger")
    assert "got the worker token" in refusal(*trust, "--token-file", keys / "worker")
    assert "give --tls-ca" in refusal(*token)
    assert "not signed by an authority in" in refusal(*token, "--tls-ca", keys / "other-ca.crt")
    by_number = f"127.0.0.1:{head.port}"
    assert "certificate is not for 127.0.0.1" in refusal(*token, *trust, address=by_number)
    assert "certificate is not for tail" in refusal(*token, *trust, "--tls-server-name", "tail")
    baton("list", "--controller", by_number, *token, *trust, "--tls-server-name", "head")


def test_tokens_work_on_loopback_without_tls(guard, keys):
    head = guard(tls=False)
    head.client("reader", "list")
    assert "needs a token" in head.client(None, "list", status=1).stderr
    with_tls = head.client("reader", "list", "--tls-ca", keys / "ca.crt", status=1)
    assert "does not use TLS" in with_tls.stderr


def test_a_refused_worker_says_why_and_takes_up_a_new_token(guard, tmp_path):
    head = guard()
    token = tmp_path / "token"
    token.write_text(head.token("admin"))
    worker = head.worker(*head.flags(None), "--token-file", token)
    await_log(worker, "needs the worker token, but got the admin token")
    token.write_text(head.token("worker"))
    await_log(worker, "Registered with the controller")


def test_every_call_needs_its_role_and_only_health_and_reflection_are_open(guard):
    head = guard()
    assert "SERVING" in head.grpcurl(None, "grpc.health.v1.Health/Check")
    described = head.grpcurl(
        None,
        "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        {"list_services": "*"},
    )
    assert "baton.v1.JobService" in described

    proto = (Path(__file__).parent.parent / "proto/baton/v1/client.proto").read_text()
    calls = [line.split()[1].split("(")[0] for line in proto.splitlines() if "  rpc " in line]
    assert len(calls) >= 16
    for call in calls:
        method = f"baton.v1.JobService/{call}"
        reads = call.startswith(("Get", "List", "Watch", "Stream"))
        assert "Unauthenticated" in head.grpcurl(None, method), call
        assert "PermissionDenied" in head.grpcurl("worker", method), call
        assert ("PermissionDenied" not in head.grpcurl("reader", method)) == reads, call
    for role, code in ((None, "Unauthenticated"), ("reader", "Denied"), ("admin", "Denied")):
        assert code in head.grpcurl(role, "baton.v1.WorkerService/Attach")


def test_oversized_messages_are_refused(guard):
    head = guard()
    request = {"spec": {"name": "x" * (4 << 20)}}
    assert "ResourceExhausted" in head.grpcurl("admin", "baton.v1.JobService/SubmitJob", request)
    hello = {"protocol": 1, "worker_id": "1", "device": "DEVICE_CPU", "slots": 1}
    for name in ("x" * 257, "\x1b[2J"):
        request = {"hello": hello | {"name": name}}
        answer = head.grpcurl("worker", "baton.v1.WorkerService/Attach", request)
        assert "printable text of at most 256 bytes" in answer
    head.client("reader", "list")


def test_unsafe_settings_are_refused_before_any_socket_is_opened(keys, tmp_path):
    def refusal(*options):
        return baton("controller", "--state-dir", tmp_path / "state", *options, status=2).stderr

    assert "--insecure" in refusal("--listen", "0.0.0.0:0")
    assert "--public-metrics" in refusal("--listen", 0, "--metrics-listen", "0.0.0.0:0")
    assert "needs a file" in refusal("--listen", 0, "--admin-token-file", "")
    assert not (tmp_path / "state").exists()
    mismatched = ("--tls-cert", keys / "head.crt", "--tls-key", keys / "ca.key")
    assert "--tls-key must be the key" in refusal("--listen", 0, *mismatched)


def test_a_token_leaves_loopback_in_the_clear_only_on_request(guard, keys):
    # Not a loopback address, though Linux takes it for this machine.
    flags = ("--controller", f"0.0.0.0:{guard(tls=False).port}", "--token-file", keys / "reader")
    for command in ("list", "worker"):
        assert "in the clear" in baton(command, *flags, status=2).stderr
    baton("list", *flags, "--insecure")


def test_jobs_are_confined_to_the_allowed_folders(guard, tmp_path):
    shared, private = tmp_path / "shared", tmp_path / "private"
    head = guard("--allow-path", shared)
    outside = write_job(private, name="outside")
    refusal = head.client("admin", "submit", outside, status=1).stderr
    assert f"data.sources[0].path: {private}/corpus.txt is not in an allowed folder" in refusal
    assert "checkpoint.directory" in refusal

    head.client("admin", "submit", write_job(shared))
    head.client("admin", "pause", "tiny")
    (shared / "link.txt").symlink_to(private / "corpus.txt")
    linked = write_job(shared, data={"sources": [{"path": "*.txt"}]})
    spec = json.loads(head.grpcurl("admin", "baton.v1.JobService/GetJob", {"job": "tiny"}))
    spec = spec["job"]["spec"]
    spec["data"]["sources"][0]["path"] = str(shared / "link.txt")
    answer = head.grpcurl("admin", "baton.v1.JobService/ResumeJob", {"job": "tiny", "spec": spec})
    assert "link.txt leads outside" in answer
    assert "link.txt leads outside" in head.client("admin", "submit", linked, status=1).stderr

    # The refusal must not depend on what lies outside, or it would tell.
    (private / "config.json").write_text("{ not JSON")
    spec["model"]["init_from"] = str(private)
    answer = head.grpcurl("admin", "baton.v1.JobService/SubmitJob", {"spec": spec})
    assert "PermissionDenied" in answer
    assert "config.json" not in answer


def test_the_controller_of_baton_run_takes_no_calls_from_others(spawn, tmp_path):
    run = spawn("baton", "run", write_job(tmp_path, training=ENDLESS))
    wait_until(lambda: children(run.pid), "the rank to start")
    ((_, port),) = listening_addresses(run.pid)
    assert "needs a token" in baton("cancel", "tiny", "--controller", port, status=1).stderr


def test_readers_that_stop_reading_do_not_hold_up_training(guard, tmp_path):
    head = guard()
    head.worker(*head.flags("worker"))
    head.client("admin", "submit", write_job(tmp_path, training=ENDLESS))
    follower = head.spawn("baton", "metrics", "tiny", "--follow", "--json", *head.flags("reader"))
    wait_until(follower.stdout_text, "the first step")
    follower.send_signal(signal.SIGSTOP)
    host, port = head.metrics_address.rsplit(":", 1)
    with socket.create_connection((host, port)) as unread, socket.socket() as unfinished:
        unread.sendall(b"GET /metrics HTTP/1.1\r\nHost: head\r\n\r\n")
        unfinished.connect((host, int(port)))
        unfinished.sendall(b"GET /met")
        target = head.step() + 100
        wait_until(lambda: head.step() >= target, "a hundred more steps")
        last = json.loads(head.client("admin", "cancel", "tiny", "--json").stdout)["step"]

    assert f'baton_job_step{{job_name="tiny"}} {last}' in fetch(f"http://{host}:{port}/metrics")
    follower.send_signal(signal.SIGCONT)
    follower.wait(60)
    steps = [json.loads(line)["step"] for line in follower.stdout_text().splitlines()]
    assert steps == list(range(1, last + 1))
