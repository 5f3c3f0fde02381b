"""Checkpoints of real runs whose storage fails, and the `baton checkpoint` commands."""

import json
import shutil
import signal

import pytest
import torch
from checkpoint_files import flip_last_byte, latest_manifest, read_tensors
from cluster import ENDLESS, TWO_RANKS, losses
from file_faults import FileFaults
from harness import baton, baton_json, read_metrics, train, wait_until, write_job

SAVE_FILES = {
    "manifest.json",
    "metrics.binpb",
    *(f"{kind}-0000{rank}.safetensors" for kind in ("model", "optimizer") for rank in (0, 1)),
}

# The operation, its file in the step's folder, and whether the manifest is in place by then.
# Pruning works on the step before.
STAGES = [
    ("write", "{step}/model-00000.safetensors", False),
    ("write", "{step}/optimizer-00001.safetensors", False),
    ("sync", "{step}/optimizer-00000.safetensors", False),
    ("sync", "{step}/model-00001.safetensors", False),
    ("write", "{step}/metrics.binpb", False),
    ("write", "{step}/manifest.json.partial", False),
    ("rename", "{step}/manifest.json.partial", False),
    ("unlink", "{before}/manifest.json", True),
    ("unlink", "{before}/model-00001.safetensors", True),
]
LAST_STEP = 2 * len(STAGES)


def step_name(step):
    return f"step-{step:08}"


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def checkpoint_json(*arguments, **options):
    return baton_json("checkpoint", *arguments, **options)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """An unbroken run on two ranks with a blocking save of every step: its saves and its losses."""
    folder = tmp_path_factory.mktemp("reference")
    job = write_job(
        folder,
        parallelism=TWO_RANKS,
        training={"steps": LAST_STEP},
        checkpoint={"interval": 1, "keep": 0, "background": False},
    )
    return folder / "tiny/attempt-0001", losses(train(job, "--threads", 1))


class Job:
    """The reference's job in a folder of its own."""

    def __init__(self, folder, spawn, reference):
        self.folder, self.directory, self._spawn = folder, folder / "tiny", spawn
        self.reference_saves, self.reference_losses = reference
        self.faults = FileFaults(folder)

    def restore(self, *steps):
        """Copies checkpoints from the reference, and returns their folders."""
        attempt = self.directory / "attempt-0001"
        return [
            shutil.copytree(self.reference_saves / name, attempt / name)
            for name in map(step_name, steps)
        ]

    def write(self, steps, parallelism=TWO_RANKS, **changes):
        return write_job(self.folder, training={"steps": steps}, parallelism=parallelism, **changes)

    def start(self, steps, **changes):
        return self._spawn(
            *("baton", "run", self.write(steps, **changes), "--json", "--threads", 1),
            *("--metrics-file", self.folder / "metrics"),
            env=self.faults.environment(),
        )

    def run(self, steps, status=0, **changes):
        run = self.start(steps, **changes)
        assert run.wait(timeout=180) == status
        return run

    def metrics(self):
        return read_metrics(self.folder / "metrics")

    def await_step(self, step):
        wait_until(lambda: len(self.metrics()) >= step, f"step {step}")

    def whole_steps(self):
        """The steps that have a checkpoint, every byte of which must be right."""
        return [one["step"] for one in checkpoint_json("verify", self.directory)["checkpoints"]]

    def assert_unbroken(self, steps):
        assert losses(self.metrics()) == self.reference_losses[:steps]

    def assert_holds_only(self, step):
        assert self.whole_steps() == [step]
        folder = latest_manifest(self.directory).parent
        expected = {folder.parent, folder, *(folder / name for name in SAVE_FILES)}
        assert set(self.directory.rglob("*")) == expected


@pytest.fixture
def job(tmp_path, spawn, reference):
    return Job(tmp_path, spawn, reference)


def result(run):
    return json.loads(run.stdout_text())


def test_a_kill_at_each_stage_of_a_save_loses_nothing(job):
    rounds = []
    for index, (operation, file, committed) in enumerate(STAGES):
        step = 2 * (index + 1)
        pattern = "*/" + file.format(step=step_name(step), before=step_name(step - 1))
        # A shard's first write is its header.
        after = 3 if operation == "write" and file.endswith(".safetensors") else 0
        kill = job.faults.kill(operation, pattern, after=after)
        restart = job.faults.block("mkdir", f"*/attempt-{index + 2:04}")
        rounds.append((kill, restart, step if committed else step - 1))

    run = job.start(LAST_STEP, checkpoint={"interval": 1, "keep": 1})
    for kill, restart, survivor in rounds:
        with restart:
            kill.wait()
            restart.wait()
            assert job.whole_steps()[-1] == survivor
    assert run.wait(timeout=180) == 0
    assert result(run)["attempt"] == len(STAGES) + 1
    job.assert_unbroken(LAST_STEP)
    job.assert_holds_only(LAST_STEP)


def test_damaged_checkpoints_are_named_and_the_one_before_is_used(job):
    _, third, fourth, fifth, sixth, seventh = job.restore(2, 3, 4, 5, 6, 7)
    damage = {
        third / "metrics.binpb": flip_last_byte,
        fourth / "optimizer-00001.safetensors": flip_last_byte,
        fifth / "manifest.json": lambda path: replace_text(path, '"step": "5"', '"step": "4"'),
        sixth / "model-00000.safetensors": lambda path: path.unlink(),
        seventh / "model-00001.safetensors": truncate,
    }
    for path, spoil in damage.items():
        spoil(path)

    verdict = baton("checkpoint", "verify", job.directory, status=1)
    assert "5 of 6 checkpoints" in verdict.stderr
    run = job.run(8, checkpoint={"keep": 1})
    notices = "\n".join(notice["text"] for notice in result(run)["notices"])
    for path in damage:
        assert str(path) in verdict.stdout
        assert str(path) in notices
    assert result(run)["resumed_from"]["step"] == 2
    job.assert_unbroken(8)
    assert job.whole_steps() == [8]


@pytest.mark.parametrize(
    ("file", "spoil"),
    [
        ("model-00001.safetensors", truncate),
        ("model-00001.safetensors", flip_last_byte),
        ("manifest.json", truncate),
    ],
)
def test_with_no_whole_checkpoint_left_the_job_is_refused(job, file, spoil):
    (folder,) = job.restore(4)
    spoil(folder / file)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    errors = job.run(8, status=2).stderr_text()
    assert f"{folder / file} is damaged" in errors
    assert "no whole checkpoint is left" in errors
    assert job.metrics() == []
    files = [path for path in job.directory.rglob("*") if path.is_file()]
    assert {path: path.read_bytes() for path in files} == before


def test_a_newer_manifest_is_refused_and_not_passed_over(job):
    _, newer = job.restore(2, 4)
    replace_text(newer / "manifest.json", '"format_version": 1', '"format_version": 2')
    assert "has format version 2" in job.run(8, status=2).stderr_text()
    listed = checkpoint_json("verify", job.directory, status=1)["checkpoints"]
    assert [one["state"] for one in listed] == ["ok", "unreadable"]
    assert "use a newer Baton" in listed[1]["errors"][0]


@pytest.mark.parametrize(
    ("operation", "pattern"),
    [("write", "*/optimizer-00001.safetensors"), ("sync", "*/manifest.json.partial")],
)
def test_a_full_disk_keeps_the_job_and_its_last_checkpoint(job, operation, pattern):
    job.restore(2)
    with job.faults.fail(operation, pattern):
        run = job.start(8, checkpoint={"interval": 2, "keep": 1})
        warning = "Warning: the checkpoint of step 8 was not saved"
        wait_until(lambda: warning in run.stderr_text(), "a warning of the last save")
        assert "No space left on device" in run.stderr_text()
        assert job.whole_steps() == [2]
        assert run.poll() is None
    assert run.wait(timeout=180) == 0
    assert (result(run)["attempt"], result(run)["warnings"]) == (1, [])
    job.assert_unbroken(8)
    job.assert_holds_only(8)


@pytest.mark.parametrize(("operation", "deadline"), [("write", "save"), ("read", "load")])
def test_slow_storage_is_not_taken_for_a_hang(job, operation, deadline):
    timeout, delay = 3, 0.4
    job.restore(2)
    slow = job.faults.slow(operation, "*/model-00000.safetensors", delay, program="baton-engine")
    run = job.run(3, recovery={f"{deadline}_timeout": timeout})
    # So one rank's file alone took longer than the deadline, while the other rank waited.
    assert max(map(slow.hits().count, slow.hits())) * delay > timeout + 1
    assert result(run)["attempt"] == 1


def test_stuck_storage_is_a_hang_of_the_rank_that_writes_to_it(job):
    job.faults.block("sync", f"*/{step_name(4)}/model-00001.safetensors", times=1)
    run = job.run(8, checkpoint={"interval": 2, "keep": 1}, recovery={"save_timeout": 3})
    failure = result(run)["last_failure"]
    assert (failure["kind"], failure["rank"]) == ("hang", 1)
    assert "save_timeout" in failure["message"]
    assert result(run)["resumed_from"]["step"] == 2
    job.assert_unbroken(8)
    job.assert_holds_only(8)


def test_training_goes_on_during_a_save_that_still_holds_its_own_step(job):
    later = job.faults.count("mkdir", f"*/{step_name(9)}")
    with job.faults.block("mkdir", f"*/{step_name(5)}") as save:
        run = job.start(9, checkpoint={"interval": 5})
        save.wait(count=2)
        job.await_step(9)
        assert later.hits() == [], "two saves ran at once"
    assert run.wait(timeout=180) == 0
    job.assert_unbroken(9)
    for step in map(step_name, (5, 9)):
        for name in SAVE_FILES - {"manifest.json", "metrics.binpb"}:
            saved = job.directory / "attempt-0001" / step / name
            assert saved.read_bytes() == (job.reference_saves / step / name).read_bytes()
    manifest = json.loads((job.directory / "attempt-0001/step-00000005/manifest.json").read_text())
    assert (manifest["optimizer_steps"], manifest["samples_consumed"]) == ("5", "40")


def test_saves_go_by_time(job):
    settings = {"interval": 0, "interval_seconds": 0.05, "keep": 0}
    run = job.start(ENDLESS["steps"], checkpoint=settings)
    wait_until(lambda: len(list(job.directory.rglob("manifest.json"))) >= 3, "three saves")
    job.await_step(LAST_STEP)
    run.send_signal(signal.SIGTERM)
    assert run.wait(timeout=180) == 0
    assert job.whole_steps()[-1] == result(run)["step"]
    assert losses(job.metrics())[:LAST_STEP] == job.reference_losses


def test_pruning_spares_kept_pinned_and_open_checkpoints(job, spawn):
    job.restore(1, 2, 3)
    baton("checkpoint", "pin", job.directory, "--step", 1)
    settings = {"checkpoint": {"interval": 2, "interval_seconds": 1e6, "keep": 1, "keep_every": 5}}
    with job.faults.block("read", "*/model-00000.safetensors", program="baton") as reading:
        command = ("baton", "checkpoint", "verify", job.directory, "--step", 2)
        reader = spawn(*command, env=job.faults.environment())
        reading.wait()
        job.run(12, **settings)
        assert job.whole_steps() == [1, 2, 5, 10, 12]
    assert reader.wait(timeout=180) == 0

    baton("checkpoint", "pin", job.directory, "--step", 1, "--remove")
    job.run(13, **settings)
    assert job.whole_steps() == [5, 10, 13]


def test_a_job_never_falls_back_to_what_a_rollback_abandoned(job):
    _, abandoned = job.restore(1, 4)
    rollback = job.directory / "attempt-0002"
    shutil.copytree(job.reference_saves / step_name(2), rollback / step_name(2))
    for path in job.directory.glob("attempt-0001/step-*"):
        baton("checkpoint", "pin", path)
    job.run(6, checkpoint={"keep": 1})
    listed = checkpoint_json("list", job.directory)["checkpoints"]
    assert {one["step"]: one["abandoned"] for one in listed} == {1: False, 4: True, 6: False}

    truncate(latest_manifest(job.directory))
    assert result(job.run(6, checkpoint={"keep": 1}))["resumed_from"]["step"] == 1
    baton("checkpoint", "verify", abandoned)


@pytest.mark.parametrize("steps", [3, 30], ids=["last save", "background save"])
def test_weights_that_are_not_finite_are_never_committed(job, steps):
    job.restore(2)
    # The gradient of step 3 is finite, and its update overflows.
    overflow = {"learning_rate": 1e30, "weight_decay": 1e30}
    run = job.run(steps, status=1, optimizer=overflow, checkpoint={"interval": 1, "keep": 1})
    assert "is not finite" in result(run)["error"]["message"]
    assert result(run)["attempt"] == 1
    job.assert_holds_only(2)


def test_the_optimizer_can_be_left_out_once(job):
    (folder,) = job.restore(4)
    for path in folder.glob("optimizer-*"):
        path.unlink()
    assert checkpoint_json("list", folder)["checkpoints"][0]["state"] == "weights_only"
    assert "checkpoint.load_optimizer: false" in job.run(5, status=2).stderr_text()

    job.run(5, checkpoint={"load_optimizer": False})
    # The weights and the position in the data decide these.
    job.assert_unbroken(5)
    # From zero, one step leaves 0.1 g and 0.05 g squared.
    first, second = (read_tensors(job.directory, kind) for kind in ("exp_avg", "exp_avg_sq"))
    expected = {name: 0.05 * (moment / 0.1) ** 2 for name, moment in first.items()}
    torch.testing.assert_close(second, expected, rtol=1e-5, atol=1e-30)

    job.run(6, checkpoint={"load_optimizer": False})
    assert json.loads(latest_manifest(job.directory).read_text())["optimizer_steps"] == "2"


def test_the_schedule_can_start_again_once(job):
    job.restore(4)
    kill = job.faults.kill("rename", f"*/{step_name(7)}/manifest.json.partial")
    schedule = {"learning_rate": 0.01, "min_learning_rate": 0.002, "warmup_steps": 2}
    job.run(
        10,
        optimizer=schedule | {"decay": "linear"},
        checkpoint={"load_schedule": False, "interval": 1},
    )
    assert kill.hits()
    assert [step["learning_rate"] for step in job.metrics()[4:]] == pytest.approx(
        [0.005, 0.01, 0.008, 0.006, 0.004, 0.002]
    )


def test_list_takes_a_directory_a_folder_or_a_job_file(job):
    job_file = job.write(8)
    assert checkpoint_json("list", job_file)["checkpoints"] == []
    assert "holds no checkpoint" in baton("checkpoint", "verify", job_file, status=1).stderr

    second, fourth, sixth = job.restore(2, 4, 6)
    (sixth / "manifest.json").unlink()
    listing = checkpoint_json("list", job.directory)
    assert checkpoint_json("list", job_file) == listing
    assert listing["unfinished"] == [str(sixth)]
    assert [(one["step"], one["attempt"], one["path"]) for one in listing["checkpoints"]] == [
        (2, 1, str(second)),
        (4, 1, str(fourth)),
    ]
    stored = [path for path in fourth.iterdir() if path.name != "manifest.json"]
    assert listing["checkpoints"][1]["bytes"] == sum(path.stat().st_size for path in stored)
    assert checkpoint_json("list", second.parent)["checkpoints"] == listing["checkpoints"]
    for arguments in [(fourth,), (fourth / "manifest.json",), (job_file, "--step", 4)]:
        assert checkpoint_json("list", *arguments)["checkpoints"] == listing["checkpoints"][1:]
    copy = shutil.copytree(fourth, job.folder / "backup")
    assert checkpoint_json("verify", copy)["checkpoints"][0]["step"] == 4

    table = baton("checkpoint", "list", job.directory).stdout.splitlines()
    assert [line.split()[0] for line in table] == ["STEP", "2", "4"]
    missing = baton("checkpoint", "list", job.directory, "--step", 3, status=1).stderr
    assert "no checkpoint of step 3; its steps are 2, 4" in missing
    assert "does not exist" in baton("checkpoint", "list", job.folder / "typo", status=2).stderr
    assert (
        f"{sixth}/manifest.json is missing" in baton("checkpoint", "verify", sixth, status=1).stdout
    )


def test_verify_names_each_damaged_file_where_list_sees_only_sizes(job):
    (folder,) = job.restore(4)
    flipped = [folder / "model-00000.safetensors", folder / "optimizer-00001.safetensors"]
    for path in flipped:
        flip_last_byte(path)
    assert checkpoint_json("list", folder)["checkpoints"][0]["state"] == "ok"
    verdict = checkpoint_json("verify", folder, status=1)
    assert (verdict["ok"], verdict["checkpoints"][0]["state"]) == (False, "damaged")
    errors = verdict["checkpoints"][0]["errors"]
    assert [error.split(" is damaged")[0] for error in errors] == list(map(str, flipped))

    truncate(flipped[0])
    assert checkpoint_json("list", folder)["checkpoints"][0]["state"] == "damaged"


def test_pin_takes_the_latest_of_what_a_rollback_left(job):
    _, fourth = job.restore(2, 4)
    again = job.directory / "attempt-0002" / step_name(2)
    shutil.copytree(job.reference_saves / step_name(2), again)

    def flags(key):
        return [one[key] for one in checkpoint_json("list", job.directory)["checkpoints"]]

    assert flags("abandoned") == [False, True, False]
    assert checkpoint_json("pin", job.directory)["path"] == str(again)
    for _ in range(2):
        assert baton("checkpoint", "pin", fourth).stdout == f"Pinned {fourth}\n"
    assert flags("pinned") == [False, True, True]
    assert f"{fourth} stays pinned" in baton("checkpoint", "pin", job.directory, "--remove").stderr
    assert flags("pinned") == [False, True, False]
    baton("checkpoint", "pin", job.directory, "--step", 3, status=1)
