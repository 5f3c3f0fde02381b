"""Lets torch.compile keep `grouped_mm` experts in its graph.

PyTorch 2.10 traces grouped_mm only in bf16, and the backward of transformers' stand-in for it
cannot be traced at all. This is the same kernel, as an operator that the compiler leaves whole.
"""

from typing import Any

import torch
from transformers.integrations import moe

_NAME = "peers::grouped_mm"


def _shape(left: torch.Tensor, right: torch.Tensor, offs: torch.Tensor) -> torch.Tensor:
    groups = [len(offs)] if right.dim() == 2 else []
    return left.new_empty(*groups, left.shape[0], right.shape[-1])


def _save(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
    rows, weights, offs = ctx.saved_tensors
    product = torch.ops.peers.grouped_mm
    # The second has the layout of the parameter, of which `weights` is the transpose.
    return product(gradient, weights.mT, offs), product(gradient.mT, rows, offs).mT, None


def install() -> None:
    torch.library.define(_NAME, "(Tensor left, Tensor right, Tensor offs) -> Tensor")
    torch.library.impl(_NAME, "cpu", torch._grouped_mm)
    torch.library.register_fake(_NAME, _shape)
    torch.library.register_autograd(_NAME, _gradients, setup_context=_save)
    moe._grouped_mm = torch.ops.peers.grouped_mm
