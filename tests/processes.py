"""Background processes that end with their test or benchmark."""

import ipaddress
import os
import struct
import subprocess
from contextlib import suppress
from pathlib import Path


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
