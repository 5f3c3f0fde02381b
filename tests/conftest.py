import subprocess

import pytest

pytest.register_assert_rewrite("harness")


class Process(subprocess.Popen):
    """A background process whose output goes to files, so that it never blocks on a pipe."""

    def __init__(self, command, stem, **options):
        self._stdout, self._stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            super().__init__(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, **options
            )

    def stdout_text(self):
        return self._stdout.read_text()

    def stderr_text(self):
        return self._stderr.read_text()


@pytest.fixture
def spawn(tmp_path):
    """spawn("baton", "run", job) starts a Process, which is killed when the test ends."""
    processes = []

    def start(*command, **options):
        stem = tmp_path / f"process-{len(processes)}"
        processes.append(Process([str(word) for word in command], stem, **options))
        return processes[-1]

    yield start
    for process in reversed(processes):
        process.kill()
        process.wait()
        print(f"--- {' '.join(process.args)}\n{process.stderr_text()[-4000:]}")
