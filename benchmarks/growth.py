"""Measures how Baton's step time and memory grow with ten times the tokens, experts or steps.

Run it on an idle machine:  ./dev python benchmarks/growth.py
"""

import argparse
import os
import signal
import statistics
from contextlib import ExitStack
from dataclasses import replace

from comparison import inputs, usage
from comparison.figures import Table, describe, ratios
from comparison.race import race
from comparison.trainer import Trainer, baton
from comparison.workloads import FINE, SMALL, Workload

FACTOR = 10
# Small enough that ten times as much still takes seconds.
BASES = {
    "Small": replace(SMALL, steps_a_turn=5),
    "Fine, 16 experts, batch of 2": replace(FINE, experts=16, batch=2, microbatch=2),
}


def grown(base: Workload) -> dict[str, Workload]:
    return {
        "Microbatch size": base.with_batch(FACTOR * base.batch, FACTOR * base.microbatch),
        "Microbatches": base.with_batch(FACTOR * base.batch, base.microbatch),
        "Experts": replace(base, experts=FACTOR * base.experts),
    }


def compare_sizes(base: Workload, threads: int, rounds: int) -> list[list[str]]:
    workloads = {"Nothing": base} | grown(base)
    with ExitStack() as stack:
        folders = [stack.enter_context(inputs.written(each)) for each in workloads.values()]
        entrants = [baton(name, workload, threads) for name, workload in workloads.items()]
        results = race(list(zip(entrants, folders, strict=True)), rounds)
        weights = [sum(f.stat().st_size for f in d.glob("model/*.safetensors")) for d in folders]
    first = results[0]
    return [
        [
            result.entrant.name,
            f"{result.flops_a_step / first.flops_a_step:.2f}",
            f"{weight / weights[0]:.2f}",
            f"{1000 * statistics.median(result.step_seconds):,.1f}",
            describe(ratios(result.step_seconds, first.step_seconds), 2),
            f"{result.peak_mib:,.0f}",
            f"{result.peak_mib / first.peak_mib:.2f}",
        ]
        for result, weight in zip(results, weights, strict=True)
    ]


def follow_long_run(steps: int, threads: int) -> list[list[str]]:
    """A row after each tenth of the steps."""
    rows, stride = [], steps // FACTOR
    with (
        inputs.written(SMALL) as folder,
        Trainer(baton("Baton", SMALL, threads), folder) as trainer,
    ):
        for end in range(stride, steps + 1, stride):
            trainer.wait_for(end)
            memory = [f"{usage.resident_mib(pid):.1f}" for pid in trainer.pids()]
            seconds = [step["step_seconds"] for step in trainer.steps[:end]]
            median = 1000 * statistics.median(seconds[-stride:])
            total = sum(seconds) / sum(seconds[:stride])
            rows.append([f"{end:,}", f"{median:.1f}", f"{total:.2f}", *memory])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns of each size")
    parser.add_argument("--steps", type=int, default=5000, help="of the long run")
    arguments = parser.parse_args()
    # So that the trainers are killed too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments.rounds < 1 or arguments.steps < FACTOR:
        parser.error(f"it needs at least 1 round and {FACTOR} steps")
    threads = len(os.sched_getaffinity(0))

    print(f"{threads} cores; a column marked x is relative to the first row")
    header = ["Ten times the", "FLOPs, x", "Weights, x", "Step, ms", "Step, x"]
    header += ["Peak memory, MiB", "Memory, x"]
    for name, base in BASES.items():
        Table(name, header, compare_sizes(base, threads, arguments.rounds)).print()
    header = ["Steps", "Step, ms", "Time so far, x", "`baton run`, MiB", "Engine, MiB"]
    Table(
        "A long run of the small shape", header, follow_long_run(arguments.steps, threads)
    ).print()


if __name__ == "__main__":
    main()
