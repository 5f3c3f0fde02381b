"""The `baton` command as a user meets it: bad input, exit statuses, output and signals."""

import json
import os
import pty
import re
import signal
import socket
import subprocess

import pytest
from cluster import ENDLESS, HELD_STEP, HOLDABLE, SAVED_STEP, TWO_RANKS, first_json_line, losses
from file_faults import FileFaults
from harness import (
    ROOT,
    baton,
    baton_json,
    children,
    is_running,
    make_text,
    merged,
    read_metrics,
    train,
    wait_until,
    write_job,
)

BAD_JOB = """\
name: bad
model:
  num_layers: two
  hiden_size: 32
  num_attention_heads: 4
data:
  sources:
    - path: absent.txt
training: {steps: 5, global_batch_size: 6, micro_batch_size: 4}
parallelism: {expert: 2}
"""


@pytest.fixture
def nobody():
    """A loopback address that is ours, and where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def start_training(spawn, job, **options):
    """Starts `baton run`, and returns it with its ranks once it has finished a few steps."""
    metrics = job.with_suffix(".metrics")
    run = spawn("baton", "run", job, "--metrics-file", metrics, "--json", **options)
    wait_until(lambda: len(read_metrics(metrics)) >= 3 or run.poll() is not None, "three steps")
    assert run.poll() is None, run.stderr_text()
    return run, children(run.pid)


def commands_under(*words):
    """Every command that runs something, each as a list of words."""
    text = baton(*words, "--help").stdout.split("Examples:")[0]
    names = re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    return [found for name in names for found in commands_under(*words, name)] or [list(words)]


def test_help_and_version():
    assert re.fullmatch(r"baton \d+\.\d+\.\d+\n", baton("--version").stdout)
    commands = commands_under()
    assert len(commands) == 40
    own_pages = {"plan": "planning.md", "schedule": "schedules.md", "export": "hugging-face.md"}
    own_pages |= {"top": "watching.md", "profile": "watching.md"}
    for command in commands:
        pages = ["cli.md", own_pages.get(command[0], "cli.md")]
        manual = "".join((ROOT / "docs" / page).read_text() for page in pages)
        text = baton(*command, "--help").stdout
        assert f"Examples:\n  baton {' '.join(command)}" in text
        assert "--json" in text
        assert [flag for flag in re.findall(r"--[a-z-]+", text) if flag not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "validate"),
        (["stauts", "a"], "unknown command `stauts`; did you mean `status`?"),
        (["run"], "JOB is required"),
        (["run", "absent.yaml"], "absent.yaml: cannot be read: No such file or directory"),
        (["validate", "."], ".: cannot be read: Is a directory"),
        (["run", "a.yaml", "--metric-file", "m"], "--metric-file"),
        (["checkpoint", "safe", "a"], "unknown command `safe`; did you mean `save`?"),
        (["checkpoint"], "save"),
        (["logs", "a", "--tail", "0"], "--tail"),
        (["cordon", ""], "is empty"),
        (["pause", "a", "--no-wait", "--timeout", "1"], "excludes"),
        (["worker", "--slots", "0"], "--slots"),
        (["status", "a", "--controller", "host:port"], '"host:port" is not an address'),
    ],
)
def test_usage_errors_exit_2(tmp_path, arguments, message):
    result = baton(*arguments, status=2, cwd=tmp_path)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["validate", "run", "submit"])
def test_a_bad_job_gets_every_problem_before_anything_starts(tmp_path, nobody, command):
    (tmp_path / "bad.yaml").write_text(BAD_JOB)
    options = {"status": 2, "cwd": tmp_path, "env": os.environ | {"BATON_CONTROLLER": nobody}}
    result = baton(command, "bad.yaml", **options)
    assert result.stdout == ""
    assert [line.split(": ")[:2] for line in result.stderr.splitlines()] == [
        ["bad.yaml:3", "model.num_layers"],
        ["bad.yaml:4", "model.hiden_size"],
        ["bad.yaml:8", "data.sources[0].path"],
        ["bad.yaml:9", "training.global_batch_size"],
        ["bad.yaml:10", "parallelism.expert"],
    ]
    report = baton_json(command, "bad.yaml", **options)
    assert report["valid"] is False
    assert report["problems"][1] == {
        "severity": "error",
        "file": "bad.yaml",
        "line": 4,
        "key": "model.hiden_size",
        "message": "unknown key; did you mean `hidden_size`?",
    }
    assert os.listdir(tmp_path) == ["bad.yaml"]


def test_validate_gives_the_resolved_job_which_is_a_job_file(tmp_path):
    folder = tmp_path / "runs [1] é*"
    job = write_job(folder, data={"sources": [{"path": "corp*.txt"}]})
    report = baton_json("validate", job.relative_to(tmp_path), cwd=tmp_path)
    layer = 2 * 32 + 32 * (32 + 16 + 16 + 32) + 4 * 32
    assert report["parameters"] == 2 * 257 * 32 + 32 + 2 * (layer + 4 * 3 * 24 * 32)
    assert report["active_parameters"] == 2 * 257 * 32 + 32 + 2 * (layer + 2 * 3 * 24 * 32)
    assert report["train_samples"] == len(make_text()) // 16
    assert report["job"]["checkpoint"]["directory"] == str(folder / "tiny")

    again = tmp_path / "resolved.json"
    again.write_text(json.dumps(report["job"]))
    assert baton_json("validate", again) == report


def test_the_manual_names_every_key(tmp_path):
    job = write_job(tmp_path, optimizer={"decay": "wsd"}, precision={"dtype": "fp32"})
    resolved = baton_json("validate", job)["job"]
    keys = set(re.findall(r'"(\w+)":', json.dumps(resolved)))
    manual = (ROOT / "docs/job-file.md").read_text()
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.[]", manual)] == []


def test_file_checks_can_be_skipped(tmp_path):
    job = write_job(
        tmp_path, model={"init_from": "/cluster/hf"}, data={"sources": [{"path": "/cluster/a"}]}
    )
    assert len(baton("validate", job, status=2).stderr.splitlines()) == 2
    assert "is valid" in baton("validate", job, "--skip-file-checks").stdout


@pytest.mark.parametrize("command", ["status", "wait", "cancel", "metrics", "resume", "drain"])
def test_an_unreachable_controller_is_named(nobody, command):
    result = baton(command, "tiny", "--controller", nobody, status=1, timeout=30)
    assert f"cannot reach a controller at {nobody}" in result.stderr
    assert result.stdout == ""


def test_run_refuses_what_this_machine_cannot_hold(tmp_path):
    job = write_job(
        tmp_path, device="cuda", parallelism={"data": 64}, training={"global_batch_size": 128}
    )
    assert "tiny.yaml:4: device: is cuda, but " in baton("run", job, status=2).stderr
    job = write_job(tmp_path, model={"num_layers": 4000, "hidden_size": 2**16})
    assert "model: needs at least" in baton("run", job, status=2).stderr


def test_run_reports_progress_and_a_result_and_leaves_nothing(tmp_path):
    job = write_job(tmp_path / "job", data={"split": [9, 1]}, parallelism=TWO_RANKS)
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    metrics = tmp_path / "new" / "metrics.jsonl"
    environment = os.environ | {"TMPDIR": str(scratch), "HOME": str(scratch)}
    result = baton("run", job, "--metrics-file", metrics, env=environment, cwd=scratch)
    steps = read_metrics(metrics)
    assert [step["step"] for step in steps] == [1, 2, 3, 4, 5, 6]
    loss, validation = steps[-1]["lm_loss"], steps[-1]["validation_loss"]
    checkpoint = tmp_path / "job/tiny/attempt-0001/step-00000006"
    assert result.stdout == (
        f"tiny succeeded at step 6/6, loss {loss:.4f}, validation loss {validation:.4f}; "
        f"checkpoint {checkpoint}\n"
    )
    assert "Model: 41.4k parameters" in result.stderr
    assert "Runtime: 2 ranks on cpu" in result.stderr
    assert re.search(rf"step 6/6  loss {loss:.4f}  \S+ tokens/s  0s left\n", result.stderr)
    assert f"step 6  saved {checkpoint}\n" in result.stderr
    assert "\x1b" not in result.stderr
    assert os.listdir(scratch) == []

    # A finished job succeeds again without training, and shows each step once.
    status = baton_json("run", job, "--metrics-file", metrics)
    assert (status["state"], status["step"]) == ("succeeded", 6)
    assert status["checkpoint"] == status["resumed_from"] == {"step": 6, "path": str(checkpoint)}
    assert losses(read_metrics(metrics)) == losses(steps)


def test_a_terminal_gets_one_updating_line(tmp_path):
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb") as writer:
        command = ["baton", "run", write_job(tmp_path)]
        environment = os.environ | {"TERM": "xterm"}
        subprocess.run(command, stderr=writer, env=environment, check=True, timeout=180)
        writer.write(b"END")
        writer.flush()
        text = b""
        while not text.endswith(b"END"):
            text += reader.read(4096)
    assert re.search(rb"\rstep 6/6  loss [^\n]* left\x1b\[K", text)
    assert text.endswith(b"\r\x1b[KEND")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops_and_the_job_resumes(tmp_path, spawn, number):
    job = write_job(tmp_path, training=ENDLESS, parallelism=TWO_RANKS)
    run, ranks = start_training(spawn, job, start_new_session=True)
    assert len(ranks) == 2
    # A terminal signals the whole group.
    os.killpg(run.pid, number)
    assert run.wait(90) == 0
    assert not any(map(is_running, ranks))
    status = json.loads(run.stdout_text())
    stopped = read_metrics(job.with_suffix(".metrics"))
    assert status["step"] == status["checkpoint"]["step"] == len(stopped)
    assert f"To resume after step {len(stopped)}, run the same command again" in run.stderr_text()

    resumed = train(write_job(tmp_path, training={"steps": len(stopped) + 2}))
    assert [step["step"] for step in resumed] == list(range(1, len(stopped) + 3))
    assert losses(resumed[:-2]) == losses(stopped)


def test_a_second_ctrl_c_kills(tmp_path, spawn):
    run, (rank,) = start_training(spawn, write_job(tmp_path, training=ENDLESS))
    os.kill(rank, signal.SIGSTOP)
    wait_until(lambda: run.send_signal(signal.SIGINT) or run.poll() is not None, "the kill")
    assert run.returncode == 1
    assert json.loads(run.stdout_text())["checkpoint"] is None
    assert not is_running(rank)


def test_a_ranks_crash_fails_a_run_that_allows_no_restart(tmp_path, spawn):
    job = write_job(tmp_path, training=ENDLESS, parallelism=TWO_RANKS, recovery={"max_restarts": 0})
    run, ranks = start_training(spawn, job)
    os.kill(ranks[1], signal.SIGKILL)
    assert run.wait(90) == 1
    status = json.loads(run.stdout_text())
    assert status["state"] == "failed"
    assert "killed by signal 9" in status["error"]["message"]
    assert f"rank {status['error']['rank']} " in run.stderr_text()
    assert status["error"]["message"] in run.stderr_text()
    assert not any(map(is_running, ranks))


@pytest.mark.parametrize("catches_up", [True, False])
def test_run_recovers_and_its_metrics_file_has_each_step_once(
    tmp_path, spawn, unbroken, catches_up
):
    faults = FileFaults(tmp_path)
    hold = faults.block("write", "*/tiny-trace.json", times=1)
    job = write_job(tmp_path, **merged(HOLDABLE, {"checkpoint": {"background": False}}))
    metrics = tmp_path / "metrics"
    command = ("baton", "run", job, "--threads", 1, "--metrics-file", metrics, "--json")
    run = spawn(*command, env=faults.environment())
    wait_until(lambda: len(read_metrics(metrics)) == HELD_STEP - 1, "the steps before the hold")
    with faults.block("open", "*/corpus.txt") as starting:
        os.kill(hold.wait(), signal.SIGKILL)
        engine = starting.wait()
        if not catches_up:
            os.kill(engine, signal.SIGTERM)

    assert run.wait(90) == 0
    status = json.loads(run.stdout_text())
    assert (status["restarts"], status["step"]) == (1, 20 if catches_up else SAVED_STEP + 1)
    assert losses(read_metrics(metrics)) == unbroken(status["step"])
    assert "Attempt 1 failed: rank 0 on this machine: " in run.stderr_text()


def test_another_model_or_other_data_is_refused_and_nothing_is_lost(tmp_path):
    job = write_job(tmp_path)
    steps = train(job)
    metrics = job.with_suffix(".metrics")
    write_job(tmp_path, model={"num_layers": 3}, training={"steps": 9})
    (tmp_path / "corpus.txt").write_text(make_text().upper())
    errors = baton("run", job, "--metrics-file", metrics, status=2).stderr
    assert "model.num_layers: is 3, but the checkpoint has 2" in errors
    assert "has the same size but other content" in errors
    assert read_metrics(metrics) == steps
    assert os.listdir(tmp_path / "tiny") == ["attempt-0001"]


def test_two_runs_cannot_share_a_checkpoint_directory(tmp_path, spawn):
    first, _ = start_training(spawn, write_job(tmp_path, training=ENDLESS))
    second = write_job(tmp_path, name="second", checkpoint={"directory": "tiny"})
    assert 'is in use by job "tiny"' in baton("run", second, status=2).stderr
    first.terminate()
    assert first.wait(90) == 0


def test_a_metrics_file_that_cannot_be_written(tmp_path):
    job = write_job(tmp_path)
    corpus = tmp_path / "corpus.txt"
    assert "would overwrite" in baton("run", job, "--metrics-file", corpus, status=2).stderr
    assert corpus.read_text() == make_text()
    assert "Is a directory" in baton("run", job, "--metrics-file", tmp_path, status=2).stderr

    # A full disk under the metrics costs no training.
    result = baton("run", job, "--metrics-file", "/dev/full", status=1)
    assert "No space left on device" in result.stderr
    assert "tiny succeeded at step 6/6" in result.stdout


def start_controller(spawn, state, listen="127.0.0.1:0"):
    controller = spawn("baton", "controller", "--listen", listen, "--state-dir", state, "--json")
    return controller, first_json_line(controller)["address"]


def test_clients_report_on_a_cluster_and_outlast_a_restart(tmp_path, spawn):
    controller, address = start_controller(spawn, tmp_path / "state")
    options = {"env": os.environ | {"BATON_CONTROLLER": address}}
    job = write_job(tmp_path)
    submitted = baton_json("submit", job, **options)
    assert (submitted["state"], submitted["step"]) == ("pending", 0)
    assert "tiny" in baton("submit", job, status=2, **options).stderr
    assert "absent" in baton("status", "absent", status=1, **options).stderr
    assert "has not ended" in baton("wait", "tiny", "--timeout", 0.1, status=1, **options).stderr

    wait = spawn("baton", "wait", "tiny", "--json", **options)
    follow = spawn("baton", "metrics", "tiny", "--follow", **options)
    wait_until(
        lambda: "Waiting: " in wait.stderr_text() and follow.stdout_text(), "the clients to connect"
    )
    controller.terminate()
    assert controller.wait(90) == 0
    start_controller(spawn, tmp_path / "state", address)
    worker = spawn("baton", "worker", "--device", "cpu", **options)
    assert (wait.wait(90), follow.wait(90)) == (0, 0)
    assert json.loads(wait.stdout_text())["id"] == submitted["id"]
    assert [row.split()[0] for row in follow.stdout_text().splitlines()] == ["STEP", *"123456"]

    lines = baton("metrics", "tiny", "--json", "--from-step", 5, **options).stdout.splitlines()
    assert [json.loads(line)["step"] for line in lines] == [5, 6]
    assert re.search(r"^state +succeeded$", baton("status", "tiny", **options).stdout, re.MULTILINE)

    baton("submit", write_job(tmp_path, name="endless", training=ENDLESS), **options)
    assert "endless was cancelled" in baton("cancel", "endless", **options).stdout
    baton("wait", "endless", status=1, **options)
    jobs = baton_json("list", **options)["jobs"]
    assert [(job["name"], job["state"]) for job in jobs] == [
        ("endless", "cancelled"),
        ("tiny", "succeeded"),
    ]
    worker.send_signal(signal.SIGINT)
    assert worker.wait(90) == 0


def test_no_exit_handler_runs_beside_grpcs_threads():
    # OpenSSL's frees what a TLS channel's thread may still use. The loader's own comes after it.
    loader = baton("--version", env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "calling init" in loader
    assert "calling fini" not in loader
