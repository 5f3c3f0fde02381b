"""Formats measurements as Markdown."""

import statistics
from dataclasses import dataclass, field
from typing import Literal


def describe(values: list[float], digits: int) -> str:
    """The median, and the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    """Round by round, so that a drift in the machine's speed cancels."""
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


@dataclass(frozen=True)
class Target:
    relation: Literal["at least", "over", "at most", "under"]
    bound: float

    def cells(self, values: list[float]) -> list[str]:
        """The target, and whether the median meets it."""
        middle = statistics.median(values)
        met = {
            "at least": middle >= self.bound,
            "over": middle > self.bound,
            "at most": middle <= self.bound,
            "under": middle < self.bound,
        }[self.relation]
        return [f"{self.relation} {self.bound:g}", "yes" if met else "**no**"]


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def print(self) -> None:
        if not self.rows:
            return
        header, *rows = (f"| {' | '.join(cells)} |" for cells in [self.header, *self.rows])
        rule = "|" + "---|" * len(self.header)
        print(f"\n### {self.title}\n", header, rule, *rows, sep="\n", flush=True)
