"""Trains the same models on the same tokens with Baton and with its peers in PyTorch, in turn.

Run it on an idle machine:  ./dev python benchmarks/throughput.py
It uses every core that it may; `taskset` narrows them. The first run compiles the peers.
"""

import argparse
import os
import signal
import sys

import torch
from comparison import cases, limit, peer_environment
from comparison.report import Report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases.ALL, default=list(cases.ALL))
    parser.add_argument("--rounds", type=int, default=5, help="turns of each trainer")
    parser.add_argument("--avx2", action="store_true", help="hold every trainer to AVX2")
    arguments = parser.parse_args()
    # So that the trainers are killed too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cores = len(os.sched_getaffinity(0))
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if cores < 2:
        parser.error("it needs two cores")
    if arguments.avx2:
        os.environ.update(peer_environment.ONLY_AVX2)

    vectors = os.environ.get("ATEN_CPU_CAPABILITY", torch.backends.cpu.get_cpu_capability())
    print(f"{cores} cores, {vectors.upper()}; median and range of {arguments.rounds} rounds")
    session = cases.Session(Report(), cores, arguments.rounds)
    try:
        for name in arguments.cases:
            print(f"Measuring {name}", file=sys.stderr)
            # The machine's speed drifts, so the limit is the best of several tries.
            if name in cases.AGAINST_PEERS:
                session.report.add_limits(limit.measure(cores))
            cases.ALL[name](session)
    finally:
        session.report.print()


if __name__ == "__main__":
    main()
