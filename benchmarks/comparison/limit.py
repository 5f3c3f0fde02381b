"""The machine's limit: the speed of the best large matrix product."""

import os
import subprocess
import sys

from comparison import peer_environment


def _printed_number(command: list[str], variables: dict[str, str]) -> float:
    return float(subprocess.check_output(command, env=os.environ | variables))


def measure(threads: int) -> dict[str, float]:
    """FLOP/s, by whose product it is."""
    built = peer_environment.BENCHMARKS.parent / "bazel-bin/benchmarks/products"
    ours = [str(built), "--largest"]
    theirs = [sys.executable, "-m", "comparison.peers.product"]
    variables = {"OMP_NUM_THREADS": str(threads)}
    return {
        "Baton": _printed_number(ours, variables),
        "LibTorch": _printed_number(theirs, variables | peer_environment.variables()),
    }
