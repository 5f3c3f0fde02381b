import json

import pytest

pytest.register_assert_rewrite("cluster", "harness")

from cluster import Cluster, losses  # noqa: E402
from guarded import Guarded, write_keys  # noqa: E402
from harness import train, write_job  # noqa: E402
from processes import Spawner  # noqa: E402


@pytest.fixture
def spawn(tmp_path):
    with Spawner(tmp_path) as spawner:
        yield spawner
    for process in spawner.processes:
        print(f"--- {' '.join(process.args)}\n{process.stderr_text()[-4000:]}")


@pytest.fixture
def start_cluster(tmp_path, spawn):
    """start_cluster(*options) gives a Cluster whose controller has those options."""
    return lambda *options: Cluster(tmp_path, spawn, *options)


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return write_keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def guard(tmp_path, spawn, keys):
    """guard(*options) gives a Guarded controller with those options."""
    return lambda *options, **choices: Guarded(tmp_path, spawn, keys, *options, **choices)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """unbroken(steps, **changes) gives the losses of a run without faults.

    The learning rate must not depend on the job's length, so that one run serves many tests.
    """
    runs = {}

    def first(steps, **changes):
        key = json.dumps(changes, sort_keys=True)
        if len(runs.get(key, [])) < steps:
            folder = tmp_path_factory.mktemp("unbroken")
            job = write_job(folder, training={"steps": max(2 * steps, 100)}, **changes)
            runs[key] = losses(train(job, "--threads", 1))
        return runs[key][:steps]

    return first
