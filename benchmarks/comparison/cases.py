"""What throughput.py compares, and Baton's target in each case."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from comparison import inputs, overheads, peer_environment
from comparison.figures import Target
from comparison.race import Result, race
from comparison.report import Report
from comparison.trainer import Entrant, baton, peer
from comparison.workloads import FINE, SHAPES, SMALL


@dataclass(frozen=True)
class Session:
    report: Report
    cores: int
    rounds: int

    def race(self, *entrants: Entrant) -> list[Result]:
        """The entrants have one model, and may differ in their batches."""
        with inputs.written(entrants[0].workload) as folder:
            return race([(entrant, folder) for entrant in entrants], self.rounds)


def one_process(shape: str, speed: Target, memory: Target | None, session: Session) -> None:
    workload = SHAPES[shape]
    ours, theirs = session.race(
        baton("Baton", workload, session.cores),
        peer("transformers", "plain", workload, session.cores, 1, peer_environment.variables()),
    )
    session.report.add_comparison(shape.capitalize(), ours, theirs, speed, memory)


def expert_parallel(session: Session) -> None:
    workload, threads = FINE.with_batch(FINE.batch, FINE.batch // 2), session.cores // 2
    ours, deepspeed, replicated = session.race(
        baton("Baton", workload, threads, data=2, expert=2),
        peer("DeepSpeed", "deepspeed_moe", workload, threads, 2, peer_environment.with_deepspeed()),
        peer("transformers, DDP", "plain", workload, threads, 2, peer_environment.variables()),
    )
    session.report.add_comparison("Expert parallel", ours, deepspeed, Target("at least", 1.5))
    session.report.add_comparison("Expert parallel", ours, replicated)


def pipeline(session: Session) -> None:
    workload, threads = FINE.with_batch(FINE.batch, FINE.batch // 8), session.cores // 2
    variables = peer_environment.variables()
    ours, plain, *peers = session.race(
        # PyTorch's order defers the same weight gradients as `dw_detach`.
        baton("Baton", workload, threads, pipeline=2, schedule="dualpipev", dw_detach=True),
        baton("Baton, 1F1B", workload, threads, pipeline=2, schedule="1f1b"),
        peer("PyTorch, eager", "dualpipev", workload, threads, 2, variables),
        peer("PyTorch, compiled", "dualpipev --compiled", workload, threads, 2, variables),
    )
    for theirs in peers:
        session.report.add_comparison("DualPipeV", ours, theirs, Target("at least", 1.3))
    session.report.add_comparison("DualPipeV", ours, plain, Target("over", 1))


def scaling(session: Session) -> None:
    for shape, workload in SHAPES.items():
        half = workload.batch // 2
        one, two = session.race(
            baton("One rank", workload.with_batch(half, half), 1),
            baton("Two ranks", workload.with_batch(workload.batch, half), 1, data=2),
        )
        session.report.add_scaling(shape.capitalize(), one, two, Target("at least", 85))


def service(session: Session) -> None:
    with inputs.written(SMALL) as folder:
        entrant = baton("Baton", SMALL, session.cores)
        shares = overheads.service_shares(entrant, folder, session.rounds)
    add = session.report.add_overhead
    add("`baton run`'s process, % of a step", [100 * run for run, _ in shares])
    add("The engine's other threads, % of a step", [100 * engine for _, engine in shares])
    add("Both, % of a step", [100 * sum(both) for both in shares], Target("under", 1))


def start(session: Session) -> None:
    with inputs.written(SMALL) as folder:
        entrant = baton("Baton", SMALL, session.cores)
        seconds = [overheads.seconds_to_first_step(entrant, folder) for _ in range(session.rounds)]
    session.report.add_overhead("Start to the first step's end, s", seconds, Target("under", 2))


_MEMORY = Target("at most", 0.65)

# These use every core, so their FLOP/s are a share of the limit.
AGAINST_PEERS: dict[str, Callable[[Session], None]] = {
    "fine": functools.partial(one_process, "fine", Target("at least", 1.35), _MEMORY),
    "coarse": functools.partial(one_process, "coarse", Target("at least", 1.1), _MEMORY),
    "small": functools.partial(one_process, "small", Target("at least", 2), None),
    "expert": expert_parallel,
    "pipeline": pipeline,
}
ALL = AGAINST_PEERS | {"scaling": scaling, "service": service, "start": start}
