"""The faults that soak.py injects. Each returns once it has struck and its cause is gone."""

import itertools
import os
import random
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from rig import harness, proxy

SPARES = 1

# Each is a file operation and the file's name, in the order of a save.
SAVE_STAGES = [
    ("open", "model-*"),
    ("write", "model-*"),
    ("write", "optimizer-*"),
    ("sync", "optimizer-*"),
    ("write", "metrics.binpb"),
    ("write", "manifest.json.partial"),
    ("rename", "manifest.json.partial"),
    ("unlink", "manifest.json"),
    ("unlink", "model-*"),
]


class Saboteur:
    """Keeps a one-slot worker for each of the job's ranks and a spare, each behind a proxy."""

    def __init__(self, cluster: Any, ranks: int, chance: random.Random, exits: ExitStack) -> None:
        self._cluster, self._ranks, self._chance, self._exits = cluster, ranks, chance, exits
        self._names = (f"worker-{number}" for number in itertools.count())
        self._networks: dict[str, Any] = {}
        self.engines: set[int] = set()

    def faults(self) -> list[Callable[[], None]]:
        return [
            self.kill_rank,
            self.kill_rank_twice,
            self.kill_rank_in_save,
            self.kill_worker,
            self.kill_controller,
            self.kill_controller_and_rank,
            self.freeze_rank,
            self.freeze_worker,
            self.hang_rank,
            self.terminate_rank,
            self.terminate_worker,
            self.drain_worker,
            self.cut_connection,
            self.stall_connection,
            self.fill_checkpoint_disk,
            self.fill_state_disk,
            self.lose_state,
            self.pause_and_resume,
            self.roll_back,
            self.preempt,
        ]

    def repair(self) -> None:
        """Does an operator's work: replaces dead workers, and lifts cordons and quarantines."""
        alive = [name for name, worker in self._cluster.workers.items() if worker.poll() is None]
        for name in alive:
            self._cluster.await_worker(name)
            self._cluster.client("uncordon", name)
            self.engines.update(harness.children(self._cluster.workers[name].pid))
        for name in itertools.islice(self._names, self._ranks + SPARES - len(alive)):
            self._networks[name] = self._exits.enter_context(proxy.Proxy(self._cluster.address))
            self._cluster.start_worker(name, through=self._networks[name])

    def kill_rank(self) -> None:
        self._await_restart(lambda: self._signal_rank(signal.SIGKILL))

    def kill_rank_twice(self) -> None:
        """The second time, while the next attempt starts."""
        with self._cluster.faults.kill("open", "*/corpus.txt", program="baton-engine") as fault:
            self.kill_rank()
            fault.wait()

    def kill_rank_in_save(self) -> None:
        operation, name = self._chance.choice(SAVE_STAGES)
        with self._cluster.faults.kill(operation, f"*/tiny/*/step-*/{name}") as fault:
            self._await_restart(fault.wait)

    def kill_worker(self) -> None:
        worker = self._cluster.workers[self._busy_worker()]
        self._await_restart(worker.kill)
        worker.wait()

    def kill_controller(self) -> None:
        self._cluster.kill_controller()
        self._linger()
        self._cluster.start_controller()

    def kill_controller_and_rank(self) -> None:
        engine = self._cluster.engine(self._chance.randrange(self._ranks))

        def kill_both() -> None:
            self._cluster.kill_controller()
            os.kill(engine, signal.SIGKILL)
            self._cluster.start_controller()

        self._await_restart(kill_both)

    def freeze_rank(self) -> None:
        self._await_restart(lambda: self._signal_rank(signal.SIGSTOP))

    def freeze_worker(self) -> None:
        worker = self._cluster.workers[self._busy_worker()]
        self._await_restart(lambda: worker.send_signal(signal.SIGSTOP))
        self._linger()
        worker.send_signal(signal.SIGCONT)

    def hang_rank(self) -> None:
        with self._cluster.faults.block("write", "*/tiny/*/step-*/model-*", times=1) as fault:
            self._await_restart(fault.wait)

    def terminate_rank(self) -> None:
        self._await_restart(lambda: self._signal_rank(signal.SIGTERM))

    def terminate_worker(self) -> None:
        worker = self._cluster.workers[self._busy_worker()]
        self._await_restart(worker.terminate)
        assert worker.wait(90) == 0

    def drain_worker(self) -> None:
        self._await_restart(lambda: self._cluster.client("drain", self._busy_worker()))

    def cut_connection(self) -> None:
        network = self._networks[self._busy_worker()]
        network.cut()
        self._linger()
        network.restore()

    def stall_connection(self) -> None:
        network = self._networks[self._busy_worker()]
        self._await_restart(network.stall)
        self._linger()
        network.restore()

    def fill_checkpoint_disk(self) -> None:
        with self._cluster.faults.fail("write", "*/tiny/*/step-*/*"):
            self._cluster.await_status(lambda job: job["warnings"], "a warning")

    def fill_state_disk(self) -> None:
        with self._cluster.faults.fail("write", "*/baton.db*") as fault:
            fault.wait()
            self._linger()
        self._cluster.await_status(lambda job: not job["warnings"], "the warning to go")

    def lose_state(self) -> None:
        self._cluster.kill_controller()
        for path in (self._cluster.folder / "state").iterdir():
            path.unlink()
        self._cluster.start_controller()
        pids = [worker.pid for worker in self._cluster.workers.values() if worker.poll() is None]
        harness.wait_until(lambda: not any(map(harness.children, pids)), "the ranks to stop")
        self._cluster.client("submit", self._cluster.folder / "tiny.yaml")

    def pause_and_resume(self) -> None:
        self._cluster.client("pause", "tiny")
        self._cluster.client("resume", "tiny")

    def roll_back(self) -> None:
        self._await_restart(lambda: self._cluster.client("rollback", "tiny"))

    def preempt(self) -> None:
        name = f"urgent-{self._chance.getrandbits(32)}"
        ranks = SPARES + 1
        batch = {"global_batch_size": 2 * ranks}
        self._cluster.submit(name=name, priority=1, parallelism={"data": ranks}, training=batch)
        self._cluster.finish(name)

    def _busy_worker(self) -> str:
        name: str = self._cluster.status()["ranks"][self._chance.randrange(self._ranks)]["worker"]
        return name

    def _signal_rank(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._cluster.engine(self._chance.randrange(self._ranks)), number)

    def _await_restart(self, strike: Callable[[], object]) -> None:
        attempt = self._cluster.status()["attempt"]
        strike()
        self._cluster.await_status(lambda job: job["attempt"] > attempt, "a new attempt")

    def _linger(self) -> None:
        time.sleep(self._chance.uniform(0, 2))
