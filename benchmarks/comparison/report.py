"""The tables of throughput.py."""

import statistics

from comparison import race
from comparison.figures import Table, Target, describe, ratios

_VERDICT = ["Target", "Met"]


def _verdict(target: Target | None, values: list[float]) -> list[str]:
    return target.cells(values) if target else ["", ""]


class Report:
    def __init__(self) -> None:
        self._speed = Table(
            "Speed",
            ["Case", "Peer", "Baton, tokens/s", "Peer, tokens/s", "Ratio", *_VERDICT, "Loss gap"],
        )
        self._memory = Table(
            "Peak memory", ["Case", "Peer", "Baton, MiB", "Peer, MiB", "Ratio", *_VERDICT]
        )
        self._scaling = Table(
            "Data parallel, one thread a rank",
            ["Shape", "One rank, tokens/s", "Two ranks, tokens/s", "Scaling, %", *_VERDICT],
        )
        self._overheads = Table("Overheads, on the small shape", ["Of", "Measured", *_VERDICT])
        self._flop_rates: dict[tuple[str, str], float] = {}
        self._limits: dict[str, float] = {}

    def add_comparison(
        self,
        case: str,
        ours: race.Result,
        theirs: race.Result,
        speed: Target | None = None,
        memory: Target | None = None,
    ) -> None:
        """Fails if the two sides' losses differ."""
        gap = race.require_same_losses(ours, theirs)
        names = [case, theirs.entrant.name]
        gains = ratios(ours.tokens_per_second, theirs.tokens_per_second)
        speeds = [describe(side.tokens_per_second, 0) for side in (ours, theirs)]
        self._speed.rows.append(
            [*names, *speeds, describe(gains, 2), *_verdict(speed, gains), f"{gap:.0e}"]
        )
        share = ours.peak_mib / theirs.peak_mib
        peaks = [f"{side.peak_mib:,.0f}" for side in (ours, theirs)]
        self._memory.rows.append([*names, *peaks, f"{share:.2f}", *_verdict(memory, [share])])
        for side in (ours, theirs):
            rate = ours.flops_a_step / statistics.median(side.step_seconds)
            self._flop_rates[case, side.entrant.name] = rate

    def add_scaling(self, shape: str, one: race.Result, two: race.Result, target: Target) -> None:
        percents = [50 * gain for gain in ratios(two.tokens_per_second, one.tokens_per_second)]
        speeds = [describe(side.tokens_per_second, 0) for side in (one, two)]
        self._scaling.rows.append([shape, *speeds, describe(percents, 1), *target.cells(percents)])

    def add_overhead(self, name: str, values: list[float], target: Target | None = None) -> None:
        self._overheads.rows.append([name, describe(values, 2), *_verdict(target, values)])

    def add_limits(self, rates: dict[str, float]) -> None:
        for name, rate in rates.items():
            self._limits[name] = max(rate, self._limits.get(name, 0))

    def _flops(self) -> Table:
        table = Table("Model FLOP/s", ["Case", "Run by", "GFLOP/s", "Of the limit"])
        products = {("Large product", name): rate for name, rate in self._limits.items()}
        for names, rate in (products | self._flop_rates).items():
            share = rate / max(self._limits.values())
            table.rows.append([*names, f"{rate / 1e9:.0f}", f"{share:.0%}"])
        return table

    def print(self) -> None:
        for table in (self._speed, self._memory, self._flops(), self._scaling, self._overheads):
            table.print()
