"""A controller and workers as real processes on loopback, with ways to disturb them."""

import json
import os
import subprocess
import urllib.request

from file_faults import FileFaults
from harness import baton, children, merged, wait_until, write_job

# A job that a test stops is endless, so that it cannot finish before the request arrives.
ENDLESS = {"steps": 10_000_000}
TWO_RANKS = {"data": 2, "expert": 2}

# Where Cluster.hold() stops a job, and the checkpoint that the job has by then.
HELD_STEP = 13
SAVED_STEP = 10
HOLDABLE = {
    "training": {"steps": 20},
    "checkpoint": {"interval": 5},
    "trace": {"step": HELD_STEP},
}


def losses(metrics):
    """What must be the same to the bit, however a run was interrupted."""
    keys = ("step", "lm_loss", "aux_loss", "grad_norm", "learning_rate")
    return [tuple(step[key] for key in keys) for step in metrics]


def first_json_line(process):
    def line():
        assert process.poll() is None, process.stderr_text()
        return process.stdout_text().endswith("\n")

    wait_until(line, "a daemon to start")
    return json.loads(process.stdout_text())


def fetch(request, timeout=30):
    """The body that a URL or a urllib Request gets, past any proxy."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=timeout) as response:
        return response.read().decode()


def grpcurl(address, method, request=None, options=("-plaintext",)):
    """Runs it past any proxy, and returns the finished process."""
    data = [] if request is None else ["-d", "@"]
    command = ["grpcurl", "-max-time", "60", *options, *data, address, method]
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return subprocess.run(
        command, input=json.dumps(request), env=direct, capture_output=True, text=True
    )


class Cluster:
    """Starts with a controller that has `options`, and no worker. Jobs are harness.TINY_JOB."""

    def __init__(self, folder, spawn, *options):
        self.folder, self.spawn, self._options = folder, spawn, options
        self.address = self.metrics_address = "0"
        self.faults = FileFaults(folder)
        self.workers = {}
        self.start_controller()

    def start_controller(self, state="state"):
        """Starts a controller, on the ports of the previous one if there was one."""
        self.controller = self.spawn(
            *("baton", "controller", "--json", "--state-dir", self.folder / state, *self._options),
            *("--listen", self.address, "--metrics-listen", self.metrics_address),
            env=self.faults.environment(),
        )
        started = first_json_line(self.controller)
        self.address, self.metrics_address = started["address"], started["metrics_address"]

    def kill_controller(self):
        self.controller.kill()
        self.controller.wait()

    def start_worker(self, name, slots=1, through=None, env=None):
        """Returns once the controller knows it. It dials the Proxy `through`, if there is one."""
        address = through.address if through else self.address
        worker = self.workers[name] = self.spawn(
            *("baton", "worker", "--json", "--controller", address, "--name", name),
            *("--device", "cpu", "--slots", slots, "--threads", 1),
            env=(env or {}) | self.faults.environment(),
        )
        first_json_line(worker)
        self.await_worker(name)
        return worker

    def client(self, *arguments, **options):
        return baton(*arguments, "--controller", self.address, **options)

    def start_client(self, *arguments):
        return self.spawn("baton", *arguments, "--controller", self.address)

    def json(self, *arguments, **options):
        return json.loads(self.client(*arguments, "--json", **options).stdout)

    def json_lines(self, *arguments):
        return [json.loads(line) for line in self.client(*arguments, "--json").stdout.splitlines()]

    def submit(self, **changes):
        return self.json("submit", write_job(self.folder, **changes))

    def status(self, name="tiny"):
        return self.json("status", name)

    def metrics(self, name="tiny"):
        return self.json_lines("metrics", name)

    def events(self, kind, name="tiny"):
        return [event for event in self.json_lines("events", name) if event["kind"] == kind]

    def scrape(self):
        return fetch(f"http://{self.metrics_address}/metrics")

    def engine(self, rank, name="tiny"):
        """The process id of a rank that is alone on its worker."""
        (pid,) = children(self.worker_of(rank, name).pid)
        return pid

    def worker_of(self, rank, name="tiny"):
        return self.workers[self.status(name)["ranks"][rank]["worker"]]

    def steps_under_way(self):
        """According to the heartbeats that have reached the controller."""
        slots = [slot for worker in self.json("workers")["workers"] for slot in worker["slots"]]
        return {slot["heartbeat"]["step"] for slot in slots if slot["heartbeat"]}

    def await_worker(self, name):
        def connected():
            workers = self.json("workers")["workers"]
            return any(one["name"] == name and one["state"] != "away" for one in workers)

        wait_until(connected, f"worker {name} to connect")

    def await_status(self, condition, what, name="tiny"):
        def check():
            status = self.status(name)
            if condition(status):
                return status
            assert status["state"] != "failed", status["error"]
            return None

        # Each look starts a process, which competes with the ranks.
        return wait_until(check, what, interval=0.1)

    def await_state(self, state, name="tiny"):
        return self.await_status(lambda job: job["state"] == state, f"the state {state}", name)

    def await_step(self, step, name="tiny"):
        return self.await_status(lambda job: job["step"] >= step, f"step {step}", name)

    def hold(self, times=1, name="tiny"):
        """A Fault that blocks the next attempt of a HOLDABLE job in the middle of HELD_STEP.

        It blocks rank 0's write of that step's trace. The rank's heartbeats go on.
        """
        return self.faults.block("write", f"*/{name}-trace.json", times=times)

    def await_hold(self, hold, name="tiny"):
        """Returns the job's status once it shows all that came before the hold."""
        hold.wait()

        def caught_up(job):
            saved = job["checkpoint"] and job["checkpoint"]["step"]
            return (job["step"], saved) == (HELD_STEP - 1, SAVED_STEP)

        return self.await_status(caught_up, "the steps before the hold", name)

    def submit_held(self, **changes):
        """Submits a HOLDABLE job, and returns the hold once the job is in it."""
        name = changes.get("name", "tiny")
        hold = self.hold(name=name)
        self.submit(**merged(HOLDABLE, changes))
        self.await_hold(hold, name)
        return hold

    def finish(self, name="tiny"):
        """Waits for a job to succeed, and returns its status."""
        return self.json("wait", name)

    def train_on_and_cancel(self, name="tiny"):
        """Gives an endless job a few more steps, and returns its last status."""
        self.await_step(self.status(name)["step"] + 3, name)
        return self.json("cancel", name)
