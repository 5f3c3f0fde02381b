"""Measures the time from kill -9 of a worker to the next finished step, with a spare at hand.

Run it on an idle machine:  ./dev python benchmarks/recovery.py
"""

import argparse
import itertools
import statistics
import sys
import time
from typing import Any

from rig import cluster as clusters
from rig import start_cluster

TARGET_SECONDS = 5

CASES = {
    "one worker of two": clusters.TWO_RANKS,
    "a job's only worker": {"data": 1},
}


def seconds_to_recover(cluster: Any, rank: int) -> float:
    """Stops the clock when `status` shows a step beyond all those from before the kill."""
    attempt = cluster.status()["attempt"]
    worker = cluster.worker_of(rank)
    killed = time.monotonic()
    worker.kill()
    furthest = 0
    while True:
        job = cluster.status()
        assert job["state"] != "failed", job["error"]
        if job["attempt"] == attempt:
            furthest = max(furthest, job["step"])
        elif job["step"] > furthest:
            return time.monotonic() - killed
        time.sleep(0.05)


def measure(layout: dict[str, int], kills: int) -> list[float]:
    ranks = layout["data"]
    names = (f"worker-{number}" for number in itertools.count())
    seconds = []
    with start_cluster() as cluster:
        for _ in range(ranks):
            cluster.start_worker(next(names))
        cluster.submit(parallelism=layout, training=clusters.ENDLESS, checkpoint={"interval": 10})
        for kill in range(kills):
            cluster.start_worker(next(names))
            # A newer checkpoint, so that no back-off is left from the previous kill.
            cluster.await_step(cluster.status()["step"] + 30)
            seconds.append(seconds_to_recover(cluster, kill % ranks))
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10, help="for each case")
    arguments = parser.parse_args()

    print("| Killed | Kills | Median | Worst |\n|---|---|---|---|")
    worst = 0.0
    for case, layout in CASES.items():
        seconds = measure(layout, arguments.kills)
        median = statistics.median(seconds)
        print(f"| {case} | {len(seconds)} | {median:.2f} s | {max(seconds):.2f} s |", flush=True)
        worst = max(worst, *seconds)
    print(f"\nThe target of {TARGET_SECONDS} s is {'met' if worst < TARGET_SECONDS else 'missed'}.")
    return 0 if worst < TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
