"""A running trainer, Baton or a peer, which can be paused so that another has the cores."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from comparison import inputs, usage
from comparison.workloads import Workload


@dataclass(frozen=True)
class Entrant:
    """How to start a trainer."""

    name: str
    workload: Workload
    command: list[str]
    # Of each rank.
    threads: int
    parallelism: dict[str, Any] = field(default_factory=dict)
    # The variables of each process to start.
    environments: list[dict[str, str]] = field(default_factory=lambda: [{}])


def baton(name: str, workload: Workload, threads: int, **parallelism: Any) -> Entrant:
    command = ["baton", "run", "job.json", "--metrics-file", "metrics"]
    return Entrant(name, workload, command, threads, parallelism)


def peer(
    name: str, program: str, workload: Workload, threads: int, ranks: int, variables: dict[str, str]
) -> Entrant:
    """`program` is a module of comparison.peers, with any arguments."""
    environments = [
        variables | {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(ranks)}
        for rank in range(ranks)
    ]
    command = [sys.executable, "-m", *f"comparison.peers.{program}".split()]
    return Entrant(name, workload, command, threads, environments=environments)


class Trainer:
    """Trains from its start until the `with` block ends."""

    def __init__(self, entrant: Entrant, written_inputs: Path) -> None:
        self.entrant = entrant
        # The metrics of the steps that have ended.
        self.steps: list[dict[str, Any]] = []
        self._folder = inputs.write_job(written_inputs, entrant.workload, entrant.parallelism)
        self._bytes_read = 0
        # It is killed in the end, so it cannot remove its own temporary files.
        common = {"OMP_NUM_THREADS": str(entrant.threads), "TMPDIR": str(self._folder)}
        with (self._folder / "log").open("w") as log:
            self._processes = [
                subprocess.Popen(
                    entrant.command,
                    cwd=self._folder,
                    env=os.environ | common | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # A group with a paused member is sent SIGHUP when the shell that began it ends.
                    process_group=0,
                )
                for variables in entrant.environments
            ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGKILL)
        for process in self._processes:
            process.wait()

    def pids(self) -> list[int]:
        """For Baton, `baton run` and then its engines."""
        living = [process.pid for process in self._processes if process.poll() is None]
        return [pid for root in living for pid in usage.family(root)]

    def wait_for(self, step: int, poll_seconds: float = 0.05) -> None:
        while self._read_steps() < step:
            for status in (process.poll() for process in self._processes):
                if status is not None:
                    log = (self._folder / "log").read_text()[-6000:]
                    sys.exit(f"{log}\n{self.entrant.name} ended early, with status {status}")
            time.sleep(poll_seconds)

    def run_to(self, step: int) -> None:
        """Lets it train until it has reported `step`, and pauses it."""
        self._signal(signal.SIGCONT)
        self.wait_for(step)
        self._signal(signal.SIGSTOP)

    def _read_steps(self) -> int:
        with suppress(FileNotFoundError), (self._folder / "metrics").open("rb") as metrics:
            metrics.seek(self._bytes_read)
            for line in metrics:
                if line.endswith(b"\n"):
                    self.steps.append(json.loads(line))
                    self._bytes_read += len(line)
        return len(self.steps)

    def _signal(self, number: signal.Signals) -> None:
        for pid in self.pids():
            with suppress(ProcessLookupError):
                os.kill(pid, number)
