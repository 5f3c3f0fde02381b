"""What the benchmarks borrow from the tests, such as a cluster of real processes."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import cluster
import harness
import processes
import proxy

__all__ = ["cluster", "harness", "proxy", "start_cluster"]


@contextmanager
def start_cluster(*controller_options: object) -> Iterator[Any]:
    """A cluster.Cluster in a temporary folder. An error leaves the folder, with every log."""
    folder = Path(tempfile.mkdtemp(prefix="baton-"))
    try:
        with processes.Spawner(folder) as spawn:
            yield cluster.Cluster(folder, spawn, *controller_options)
    except BaseException:
        print(f"The logs and the checkpoints are in {folder}", file=sys.stderr)
        raise
    shutil.rmtree(folder)
