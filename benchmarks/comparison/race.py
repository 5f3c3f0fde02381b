"""Lets trainers take turns on the same cores, over the same steps."""

import math
import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from comparison import usage
from comparison.trainer import Entrant, Trainer

WARM_UP_STEPS = 3
# Sooner or later rounding decides a router's near tie, and two runs drift apart. So single losses
# are compared only in the first steps, and after them their mean over the last turn.
EXACT_STEPS = 20
STEP_TOLERANCE = 1e-3
MEAN_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Result:
    entrant: Entrant
    # The median of each turn.
    step_seconds: list[float]
    # Over the timed steps, and summed over the trainer's processes.
    peak_mib: float
    losses: list[float]
    # By Baton's count, which a peer does not report.
    flops_a_step: float

    @property
    def tokens_per_second(self) -> list[float]:
        return [self.entrant.workload.tokens_a_step / seconds for seconds in self.step_seconds]


def _result(trainer: Trainer, turn_ends: range) -> Result:
    medians = []
    for end in turn_ends:
        turn = trainer.steps[end - turn_ends.step : end]
        # The longest step is the one that was paused while the others had their turns.
        medians.append(statistics.median(sorted(step["step_seconds"] for step in turn)[:-1]))
    last = trainer.steps[turn_ends[-1] - 1]
    return Result(
        trainer.entrant,
        medians,
        peak_mib=sum(map(usage.peak_mib, trainer.pids())),
        losses=[step["lm_loss"] or math.nan for step in trainer.steps[: turn_ends[-1]]],
        flops_a_step=last.get("model_flops_per_second", 0) * last["step_seconds"],
    )


def race(entrants: list[tuple[Entrant, Path]], rounds: int) -> list[Result]:
    """Each entrant comes with the folder of its inputs."""
    length = max(entrant.workload.steps_a_turn for entrant, _ in entrants) + 1
    turn_ends = range(WARM_UP_STEPS + length, WARM_UP_STEPS + length * rounds + 1, length)
    with ExitStack() as stack:
        trainers: list[Trainer] = []
        # Peers come last and start first, so that Baton is not paused for as long as they compile.
        for entrant, folder in reversed(entrants):
            trainers.insert(0, stack.enter_context(Trainer(entrant, folder)))
            trainers[0].run_to(WARM_UP_STEPS)
            for pid in trainers[0].pids():
                usage.reset_peak(pid)
        for end in turn_ends:
            for trainer in trainers:
                trainer.run_to(end)
        return [_result(trainer, turn_ends) for trainer in trainers]


def require_same_losses(ours: Result, theirs: Result) -> float:
    """Equal losses show that the two did the same work. Returns the gap over the last turn."""
    gaps = [a - b for a, b in zip(ours.losses, theirs.losses, strict=True)]
    names = f"{ours.entrant.name} and {theirs.entrant.name}"
    for step, gap in enumerate(gaps[:EXACT_STEPS], start=1):
        if not abs(gap) <= STEP_TOLERANCE:
            sys.exit(f"The losses of {names} differ by {gap} at step {step}")
    last_gap = abs(statistics.fmean(gaps[-ours.entrant.workload.steps_a_turn :]))
    if not last_gap <= MEAN_TOLERANCE:
        sys.exit(f"The losses of {names} differ by {last_gap} over the last turn")
    return last_gap
