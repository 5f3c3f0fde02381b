"""Injects random faults into one job of fixed layout, and checks that they left no trace.

The job must end with the losses and the weights of an unbroken run, and leave no process and no
partial file. The seed fixes the faults and their targets, but not the step at which each strikes.

    ./dev python benchmarks/soak.py --seed 1
"""

import argparse
import itertools
import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rig import cluster as clusters
from rig import harness, start_cluster
from soak_faults import Saboteur

RANKS = 2
KEEP = 2
# The learning rate is constant after the warm-up, so the job's length can be chosen at the end.
JOB = {
    "parallelism": clusters.TWO_RANKS,
    "optimizer": {"warmup_steps": 100},
    "checkpoint": {"interval": 10, "keep": KEEP},
    "recovery": {"save_timeout": 5},
}
BATCH = {"global_batch_size": 32, "micro_batch_size": 4}


def shuffled_rounds(
    faults: list[Callable[[], None]], chance: random.Random
) -> Iterator[Callable[[], None]]:
    """Every kind comes once before any comes again."""
    while True:
        yield from chance.sample(faults, len(faults))


def await_training(cluster: Any) -> int:
    """Waits until the running attempt has saved twice, and returns the job's step."""
    saves: set[tuple[int, str]] = set()

    def has_saved_twice(job: dict[str, Any]) -> bool:
        if job["state"] == "running" and not job["stopping"] and job["checkpoint"]:
            saves.add((job["attempt"], job["checkpoint"]["path"]))
        return len([path for attempt, path in saves if attempt == job["attempt"]]) > 2

    step: int = cluster.await_status(has_saved_twice, "training to go on")["step"]
    return step


def read_manifest(checkpoint: Path) -> Any:
    return json.loads((checkpoint / "manifest.json").read_text())


def checksums(checkpoint: Path) -> list[int]:
    """Of every piece of the weights and the moments."""
    shards = read_manifest(checkpoint)["shards"]
    return [piece.get("crc32c", 0) for shard in shards for piece in shard["pieces"]]


def check_against_unbroken_run(cluster: Any, job: dict[str, Any]) -> None:
    folder = cluster.folder / "unbroken"
    file = harness.write_job(folder, training=BATCH | {"steps": job["step"]}, **JOB)
    expected = clusters.losses(harness.train(file, "--threads", 1, timeout=None))
    for found, wanted in zip(clusters.losses(cluster.metrics()), expected, strict=True):
        assert found == wanted, f"the job has {found}, and the unbroken run {wanted}"
    last = max(folder.glob("tiny/attempt-*/step-*"))
    assert checksums(Path(job["checkpoint"]["path"])) == checksums(last), "the weights differ"


def check_no_partial_file(directory: Path) -> None:
    checkpoints = [manifest.parent for manifest in directory.rglob("manifest.json")]
    assert len(checkpoints) == KEEP, f"pruning left {checkpoints}"
    expected = set()
    for checkpoint in checkpoints:
        harness.baton("checkpoint", "verify", checkpoint)
        manifest = read_manifest(checkpoint)
        names = [file["name"] for file in [*manifest["shards"], manifest["history"]]]
        expected |= {checkpoint / name for name in ["manifest.json", *names]}
        expected |= {checkpoint, checkpoint.parent}
    strays = set(directory.rglob("*")) - expected
    assert not strays, f"left behind: {sorted(map(str, strays))}"


def check_no_process(cluster: Any, engines: set[int]) -> None:
    workers = [worker for worker in cluster.workers.values() if worker.poll() is None]
    left = [pid for worker in workers for pid in harness.children(worker.pid)]
    left += filter(harness.is_running, engines)
    assert not left, f"these ranks still run: {left}"
    for daemon in [*workers, cluster.controller]:
        daemon.terminate()
        assert daemon.wait(60) == 0, daemon.stderr_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=50)
    arguments = parser.parse_args()

    chance = random.Random(arguments.seed)
    start = time.monotonic()
    with start_cluster("--worker-grace", 4) as cluster, ExitStack() as exits:
        saboteur = Saboteur(cluster, RANKS, chance, exits)
        saboteur.repair()
        cluster.submit(training=BATCH | clusters.ENDLESS, **JOB)
        step = await_training(cluster)
        faults = itertools.islice(shuffled_rounds(saboteur.faults(), chance), arguments.faults)
        for number, fault in enumerate(faults, start=1):
            time.sleep(chance.uniform(0, 0.5))
            name = fault.__name__.replace("_", " ")
            print(
                f"{number:3}  {time.monotonic() - start:4.0f} s  step {step:5}  {name}", flush=True
            )
            fault()
            saboteur.repair()
            step = await_training(cluster)

        cluster.client("resume", "tiny", "--steps", cluster.json("pause", "tiny")["step"] + 50)
        job = cluster.finish()
        check_against_unbroken_run(cluster, job)
        check_no_partial_file(cluster.folder / "tiny")
        check_no_process(cluster, saboteur.engines)
    print(
        f"After {arguments.faults} faults, all {job['step']} steps and the last weights equal an "
        "unbroken run's, and no process or partial file is left."
    )


if __name__ == "__main__":
    main()
