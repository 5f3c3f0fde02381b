"""Sums the gradients of gathered rows with index_add_, a row at a time.

With several threads, the code that torch.compile writes adds each element atomically instead.
"""

from typing import Any

import torch
from torch._inductor.decomposition import register_decomposition

_NAME = "peers::sum_rows"


def _sum_rows(count: int, index: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, index, rows)


def _shape(count: int, index: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return rows.new_empty(count, rows.shape[1])


def _index_put(
    base: torch.Tensor, indices: list[Any], values: torch.Tensor, accumulate: bool = False
) -> Any:
    if accumulate and len(indices) == 1 and base.dim() == values.dim() == 2:
        return base + torch.ops.peers.sum_rows(len(base), indices[0], values)
    return NotImplemented


def install() -> None:
    torch.library.define(_NAME, "(int count, Tensor index, Tensor rows) -> Tensor")
    torch.library.impl(_NAME, "cpu", _sum_rows)
    torch.library.register_fake(_NAME, _shape)
    register_decomposition(torch.ops.aten.index_put.default)(_index_put)
