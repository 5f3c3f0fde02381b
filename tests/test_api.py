"""Runs the Python example with the commands of docs/api.md, as they stand."""

import json
import os
import subprocess

import pytest
from harness import ROOT, make_text, shell_blocks

GENERATE, EXAMPLE = shell_blocks("api.md")


@pytest.fixture
def example(tmp_path):
    """example(**variables) runs it to its end."""
    for name in ("proto", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "corpus.txt").write_text(make_text())
    subprocess.run(["bash", "-euc", GENERATE], cwd=tmp_path, check=True)

    def run(**variables):
        env = os.environ | {name: str(value) for name, value in variables.items()}
        command = ["bash", "-euc", EXAMPLE]
        return subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=180
        )

    return run


def test_it_follows_a_job_over_tls_with_a_token(example, guard, keys):
    head = guard()
    head.worker(*head.flags("worker"))
    tls = {
        "BATON_CONTROLLER": f"127.0.0.1:{head.port}",
        "BATON_TLS_CA": keys / "ca.crt",
        "BATON_TLS_SERVER_NAME": "head",
    }

    refused = example(**tls, BATON_TOKEN=head.token("reader"))
    assert refused.returncode == 1
    assert refused.stderr.startswith("PERMISSION_DENIED")

    result = example(**tls, BATON_TOKEN_FILE=keys / "admin")
    assert result.returncode == 0, result.stderr
    stored = head.client("reader", "metrics", "small", "--json").stdout.splitlines()
    assert result.stdout.splitlines()[1:] == [
        *(f"step {step['step']} loss {step['lm_loss']:.4f}" for step in map(json.loads, stored)),
        "succeeded at step 20",
    ]


def test_it_says_why_a_job_failed(example, cluster, tmp_path):
    cluster.start_worker("a")
    (tmp_path / "corpus.txt").unlink()
    result = example(BATON_CONTROLLER=cluster.address)
    assert result.returncode == 1
    assert result.stderr.startswith("JOB_STATE_FAILED")
    assert "corpus.txt" in result.stderr
