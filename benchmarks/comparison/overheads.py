"""What `baton run` costs beside the training itself."""

import time
from pathlib import Path

from comparison import usage
from comparison.trainer import Entrant, Trainer

SETTLING_STEPS = 20
WINDOW_STEPS = 200


def seconds_to_first_step(entrant: Entrant, inputs: Path) -> float:
    """Until the step's line is in the metrics file."""
    start = time.perf_counter()
    with Trainer(entrant, inputs) as trainer:
        trainer.wait_for(1, poll_seconds=0.005)
        return time.perf_counter() - start


def _seconds_since(before: dict[int, float], pid: int) -> list[float]:
    return [now - before.get(thread, 0) for thread, now in usage.thread_seconds(pid).items()]


def service_shares(entrant: Entrant, inputs: Path, windows: int) -> list[tuple[float, float]]:
    """CPU time over wall time: of `baton run`, and of the engine's threads that do not train."""
    shares = []
    with Trainer(entrant, inputs) as trainer:
        trainer.wait_for(SETTLING_STEPS)
        run, engine = trainer.pids()
        for _ in range(windows):
            start = time.perf_counter()
            before = usage.thread_seconds(run) | usage.thread_seconds(engine)
            trainer.wait_for(len(trainer.steps) + WINDOW_STEPS)
            of_run, of_engine = _seconds_since(before, run), _seconds_since(before, engine)
            wall = time.perf_counter() - start
            # The busiest threads are those that train.
            of_helpers = sorted(of_engine)[: -entrant.threads]
            shares.append((sum(of_run) / wall, sum(of_helpers) / wall))
    return shares
