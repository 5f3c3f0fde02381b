"""The fault library itself: a fault that never struck would let other tests pass unearned."""

import signal
import subprocess
import sys

import pytest
from file_faults import FileFaults


@pytest.fixture
def faults(tmp_path):
    return FileFaults(tmp_path)


def python(faults, script, *arguments):
    command = [sys.executable, "-S", "-c", f"import os, sys\n{script}", *arguments]
    return subprocess.Popen(command, env=faults.environment(), stderr=subprocess.PIPE, text=True)


WRITE_TWICE = """
file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
os.write(file, b"1234")
os.write(file, b"5678")
"""


def test_a_kill_tears_the_chosen_write_once(faults, tmp_path):
    fault = faults.kill("write", "*/target", after=1)
    victim = python(faults, WRITE_TWICE, tmp_path / "target")
    assert victim.wait() == -signal.SIGKILL
    assert (tmp_path / "target").read_text() == "123456"
    assert fault.hits() == [victim.pid]
    assert python(faults, WRITE_TWICE, tmp_path / "target").wait() == 0


def test_a_blocked_write_goes_ahead_when_lifted(faults, tmp_path):
    with faults.block("write", "*/target") as fault:
        writer = python(faults, WRITE_TWICE, tmp_path / "target")
        assert fault.wait() == writer.pid
        assert (tmp_path / "target").read_text() == ""
    assert writer.wait() == 0
    assert (tmp_path / "target").read_text() == "12345678"


def test_a_full_disk_reaches_sqlite_and_no_other_file(faults, tmp_path):
    script = "import sqlite3; sqlite3.connect(sys.argv[1]).execute('create table t(a)')"
    faults.fail("write", "*/full.db*")
    assert "disk is full" in python(faults, script, tmp_path / "full.db").communicate()[1]
    assert python(faults, script, tmp_path / "other.db").wait() == 0
