"""Background processes that end with their test or benchmark."""

import subprocess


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


class Spawner:
    """spawn("baton", "run", job) starts a Process, which is killed when the `with` block ends."""

    def __init__(self, folder):
        self._folder = folder
        self.processes = []

    def __call__(self, *command, **options):
        stem = self._folder / f"process-{len(self.processes)}"
        self.processes.append(Process([str(word) for word in command], stem, **options))
        return self.processes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
