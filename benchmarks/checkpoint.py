"""Measures how long a save pauses training, and the memory of loads, saves and exports.

Run it on an idle machine:  ./dev python benchmarks/checkpoint.py
Checkpoints go to TMPDIR, which should be the storage of interest.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from comparison import figures, inputs, usage, workloads

MIB = 1 << 20
RANKS = 4
SAVING_LAYOUT = {"data": 4, "expert": 4}
LOADING_LAYOUT = {"tensor": 2, "pipeline": 2, "expert": 2}
# A weight, its gradient and two moments, in fp32.
STATE_BYTES_PER_PARAMETER = 16


def prepare(folder: Path, experts: int) -> None:
    workload = replace(workloads.COARSE, experts=experts)
    inputs.write_model(folder / "model", workload)
    inputs.write_tokens(folder / "tokens", 1 << 16, workload.vocabulary)


def start(folder: Path, steps: int, batch: int, **sections: Any) -> subprocess.Popen[bytes]:
    job = {
        "name": "checkpoints",
        "device": "cpu",
        "model": {"init_from": "model"},
        "data": {"sources": [{"path": "tokens"}], "sequence_length": 64},
        "training": {"steps": steps, "global_batch_size": batch, "micro_batch_size": 1},
        **sections,
    }
    (folder / "job.json").write_text(json.dumps(job))
    (folder / "metrics").unlink(missing_ok=True)
    with (folder / "log").open("w") as log:
        command = ["baton", "run", "job.json", "--metrics-file", "metrics"]
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)


def finish(run: subprocess.Popen[bytes], folder: Path) -> list[Any]:
    if run.wait() != 0:
        sys.exit(f"baton run failed:\n{(folder / 'log').read_text()}")
    return [json.loads(line) for line in (folder / "metrics").read_text().splitlines()]


def checkpoint_bytes(folder: Path, files: str = "*") -> int:
    latest = max(folder.glob("checkpoints/attempt-*/step-*"))
    return sum(path.stat().st_size for path in latest.glob(files))


@dataclass(frozen=True)
class SaveCosts:
    """Seconds for each save, from the times of the steps between it and the next."""

    pauses: list[float]
    # What those steps took beyond the usual and the pause, as they share cores with the writer.
    slowdowns: list[float]
    usual_step: float
    losses: list[float]


def time_saves(folder: Path, background: bool, saves: int, interval: int) -> SaveCosts:
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    settings = {"interval": interval, "keep": 1, "background": background}
    steps = finish(start(folder, (saves + 1) * interval, 2, checkpoint=settings), folder)
    periods = [steps[first : first + interval] for first in range(0, len(steps), interval)]
    # A period's last steps are the least likely to overlap a save.
    usual = statistics.median(step["step_seconds"] for period in periods for step in period[-2:])
    pauses, slowdowns = [], []
    for period in periods[1:]:
        pauses.append(sum(step["phase_seconds"]["checkpoint"] for step in period))
        seconds = sum(step["step_seconds"] for step in period)
        slowdowns.append(seconds - interval * usual - pauses[-1])
    return SaveCosts(pauses, slowdowns, usual, [step["lm_loss"] for step in steps])


def measure_pause(folder: Path, saves: int, interval: int) -> bool:
    blocking = time_saves(folder, False, saves, interval)
    background = time_saves(folder, True, saves, interval)
    if blocking.losses != background.losses:
        sys.exit("the two runs had different losses")

    print(f"{saves} saves of {checkpoint_bytes(folder) / MIB:,.0f} MiB, {interval} steps apart\n")
    print("| Save | Usual step, s | Pause, s | Slowdown of later steps, s |\n|---|---|---|---|")
    for name, costs in [("Blocking", blocking), ("Background", background)]:
        pause, slowdown = (figures.describe(x, 3) for x in (costs.pauses, costs.slowdowns))
        print(f"| {name} | {costs.usual_step:.3f} | {pause} | {slowdown} |")
    whole = statistics.median(blocking.pauses)
    share = statistics.median(background.pauses) / whole
    slowdown_share = statistics.median(background.slowdowns) / whole
    print(
        f"\nThe pause is {share:.0%} of a blocking save (the target is under 25%), and the slowdown"
        f" {slowdown_share:.0%}. The first pause, which allocates the copy, is"
        f" {background.pauses[0] / whole:.0%}.\n"
    )
    return share < 0.25


@dataclass(frozen=True)
class Sample:
    """One rank at one moment. The kernel keeps the peak, so none falls between samples."""

    peak: int
    read: int
    finished_steps: int


def ranks_of(run: subprocess.Popen[bytes]) -> list[int]:
    ranks = []
    for pid in usage.family(run.pid):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().endswith(b"baton-engine\0"):
                ranks.append(pid)
    return ranks


def watch(run: subprocess.Popen[bytes], folder: Path) -> list[list[Sample]]:
    """Returns each rank's samples, once the run has succeeded."""
    pids: list[int] = []
    while run.poll() is None and len(pids := ranks_of(run)) < RANKS:
        time.sleep(0.01)
    samples: dict[int, list[Sample]] = {pid: [] for pid in pids}
    metrics = folder / "metrics"
    while run.poll() is None:
        steps = metrics.read_text().count("\n") if metrics.exists() else 0
        for pid in pids:
            with suppress(OSError):  # It has ended.
                peak = round(usage.peak_mib(pid) * MIB)
                samples[pid].append(Sample(peak, usage.bytes_read(pid), steps))
        time.sleep(0.005)
    finish(run, folder)
    return list(samples.values())


def end_of_load(samples: list[Sample]) -> Sample:
    """The sample after the last large read, which may already include some of the first step."""
    last = next(i for i, sample in enumerate(samples) if samples[-1].read - sample.read < MIB // 4)
    return samples[min(last + 1, len(samples) - 1)]


def measure_memory(folder: Path) -> bool:
    # The save of step 3 is in the background, which takes the most memory.
    saving = watch(
        start(folder, 4, RANKS, parallelism=SAVING_LAYOUT, checkpoint={"interval": 3}), folder
    )
    stored = checkpoint_bytes(folder)
    written = [checkpoint_bytes(folder, f"*-{rank:05}.safetensors") for rank in range(RANKS)]
    loading = watch(start(folder, 5, RANKS, parallelism=LOADING_LAYOUT), folder)

    weights = sum(path.stat().st_size for path in (folder / "model").glob("*.safetensors"))
    share = weights // 4 * STATE_BYTES_PER_PARAMETER // RANKS
    print(
        f"The weights take {weights / MIB:,.0f} MiB and a checkpoint {stored / MIB:,.0f} MiB."
        f" A rank's even share of weights, gradients and moments is {share / MIB:,.0f} MiB.\n"
        f"Saved at {SAVING_LAYOUT}, and loaded at {LOADING_LAYOUT}. Each rank's MiB:\n"
    )
    print("| Phase | Peak memory | Beyond what it must hold | Read or written |\n|---|---|---|---|")
    excesses: list[int] = []

    def row(phase: str, peaks: list[int], held: list[int], moved: list[int]) -> None:
        excess = [peak - own for peak, own in zip(peaks, held, strict=True)]
        excesses.extend(excess)
        cells = [" / ".join(f"{n / MIB:,.0f}" for n in cell) for cell in (peaks, excess, moved)]
        print(f"| {phase} | {' | '.join(cells)} |")

    def load_row(phase: str, ranks: list[list[Sample]]) -> None:
        ends = [end_of_load(samples) for samples in ranks]
        row(phase, [end.peak for end in ends], [share] * RANKS, [end.read for end in ends])

    load_row("`init_from`", saving)
    training = [next(one.peak for one in rank if one.finished_steps >= 2) for rank in saving]
    row("Save", [rank[-1].peak for rank in saving], training, written)
    load_row("Load at another layout", loading)
    print(
        "\nA load must hold the rank's share, and a save the peak of training. The most beyond"
        f" that, LibTorch included, is {max(excesses) / weights:.0%} of the weights alone."
    )
    return max(excesses) < weights


def measure_export(folder: Path) -> bool:
    finish(start(folder, 1, 1), folder)
    weights = checkpoint_bytes(folder, "model-*")
    # A process starts with the peak of the one that forked it, so a small one runs the export.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"
    )
    command = [sys.executable, "-c", measure, "baton", "export", "checkpoints", "--out", "exported"]
    began = time.monotonic()
    report = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    seconds = time.monotonic() - began
    peak = int(report.stdout.split()[-1])
    print(
        f"\nExporting {weights / MIB:,.0f} MiB of weights takes {seconds:.1f} s, with a peak of"
        f" {peak / MIB:,.0f} MiB."
    )
    return peak < 256 * MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["pause", "memory", "export"])
    parser.add_argument("--saves", type=int, default=5, help="timed saves of each kind")
    parser.add_argument("--interval", type=int, default=12, help="steps between timed saves")
    parser.add_argument("--pause-experts", type=int, default=8, help="72 MiB of checkpoint each")
    parser.add_argument(
        "--memory-experts",
        type=int,
        default=32,
        help="a multiple of 4; below 8, LibTorch alone outweighs the model",
    )
    arguments = parser.parse_args()

    print(f"{len(os.sched_getaffinity(0))} cores, with checkpoints in {tempfile.gettempdir()}\n")
    met = True
    if arguments.only in (None, "pause"):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), arguments.pause_experts)
            met &= measure_pause(Path(folder), arguments.saves, arguments.interval)
    if arguments.only in (None, "memory"):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), arguments.memory_experts)
            met &= measure_memory(Path(folder))
    if arguments.only in (None, "export"):
        with tempfile.TemporaryDirectory() as folder:
            prepare(Path(folder), arguments.memory_experts)
            met &= measure_export(Path(folder))
    if not met:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
