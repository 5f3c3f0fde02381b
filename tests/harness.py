"""Helpers for tests that run the real `baton` program, which `./dev test` puts on PATH."""

import copy
import functools
import json
import random
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

NO_EXPERTS = {"num_experts": 0, "top_k": None, "expert_hidden_size": None}
TINY_JOB = {
    "name": "tiny",
    "seed": 7,
    "device": "cpu",
    "model": {
        "num_layers": 2,
        "hidden_size": 32,
        "num_attention_heads": 4,
        "num_kv_heads": 2,
        "moe": {"num_experts": 4, "top_k": 2, "expert_hidden_size": 24},
    },
    "data": {"sources": [{"path": "corpus.txt"}], "sequence_length": 16},
    "training": {"steps": 6, "global_batch_size": 8, "micro_batch_size": 2},
    "optimizer": {"learning_rate": 3e-3},
}


def merged(base, changes):
    """Returns `base` with `changes` laid over it, section by section. None removes a key."""
    result = copy.deepcopy(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result.get(key, {}), value)
        else:
            result[key] = value
    return result


def make_text(words=4000, seed=0):
    vocabulary = ["the", "a", "router", "sends", "each", "token", "to", "two", "experts", "and"]
    vocabulary += ["they", "answer", "quickly.\n", "while", "gradients", "flow", "back,", "0", "7"]
    return " ".join(random.Random(seed).choices(vocabulary, k=words))


def write_job(folder, **changes):
    """Writes TINY_JOB with `changes` as NAME.yaml, and corpus.txt if it is missing."""
    job = merged(TINY_JOB, changes)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "corpus.txt").exists():
        (folder / "corpus.txt").write_text(make_text())
    path = folder / f"{job['name']}.yaml"
    path.write_text(json.dumps(job, indent=2))
    return path


def baton(*arguments, status=0, timeout=180, **options):
    """Runs the CLI to its end and checks the exit status, unless `status` is None."""
    command = ["baton", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert status is None or result.returncode == status, f"{command}\n{result.stderr}"
    return result


def baton_json(*arguments, **options):
    return json.loads(baton(*arguments, "--json", **options).stdout)


def shell_blocks(page):
    return re.findall(r"(?ms)^```sh\n(.*?)^```$", (ROOT / "docs" / page).read_text())


@functools.cache
def count_gpus():
    report = subprocess.run(["baton-engine", "--probe"], capture_output=True, check=True)
    return len(json.loads(report.stdout).get("gpus", []))


def require_device(device, ranks):
    if device == "cuda" and count_gpus() < ranks:
        pytest.skip("needs a GPU for each rank")


def read_metrics(path):
    """The whole lines of a metrics file, which may still be growing."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def train(job, *flags, **options):
    """Runs a job file with `baton run`, and returns its metrics, one entry a step."""
    metrics = job.with_suffix(".metrics")
    baton("run", job, "--metrics-file", metrics, *flags, **options)
    return read_metrics(metrics)


def wait_until(condition, what, timeout=90, interval=0.02):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(interval)
    return value


def process_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    except OSError:
        return None


def is_running(pid):
    fields = process_fields(pid)
    return fields is not None and fields[0] != "Z"


def children(pid):
    """The live children of a process, oldest first."""
    others = sorted(int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return [
        other
        for other in others
        if (fields := process_fields(other)) and fields[0] != "Z" and int(fields[1]) == pid
    ]
