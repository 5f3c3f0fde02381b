"""Baton's job file, as a peer reads it: the samples, the optimizer and the loop over steps."""

import ctypes
import gc
import json
import math
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

_JOB = json.loads(Path("job.json").read_text())
_OPTIMIZER = _JOB["optimizer"]

MODEL: str = _JOB["model"]["init_from"]
BALANCE_LOSS: float = _JOB["model"]["moe"]["aux_loss_coeff"]
SEQUENCE: int = _JOB["data"]["sequence_length"]
BATCH: int = _JOB["training"]["global_batch_size"]
MICROBATCH: int = _JOB["training"]["micro_batch_size"]
CLIP: float = _OPTIMIZER["clip_grad_norm"]
RANK = int(os.environ["RANK"])
RANKS = int(os.environ["WORLD_SIZE"])


def join_ranks() -> None:
    store = Path("rendezvous").resolve().as_uri()
    torch.distributed.init_process_group("gloo", store, rank=RANK, world_size=RANKS)


def mean_over_ranks(value: torch.Tensor) -> float:
    if RANKS > 1:
        torch.distributed.all_reduce(value)
    return float(value) / RANKS


def make_optimizer(parameters: Iterable[torch.Tensor]) -> torch.optim.AdamW:
    parameters = list(parameters)
    groups = [
        {"params": [p for p in parameters if p.dim() > 1]},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    betas = (_OPTIMIZER["beta1"], _OPTIMIZER["beta2"])
    return torch.optim.AdamW(
        groups, betas=betas, weight_decay=_OPTIMIZER["weight_decay"], fused=True
    )


def clip_and_update(optimizer: torch.optim.AdamW, sharded: bool = False) -> None:
    """`sharded` says that the ranks hold different parameters."""
    gradients = [p.grad.view(-1) for group in optimizer.param_groups for p in group["params"]]
    squares = torch.stack([gradient.dot(gradient) for gradient in gradients]).sum()
    if sharded:
        torch.distributed.all_reduce(squares)
    # Fused AdamW divides by this as it goes, which saves the pass that clip_grad_norm_ takes.
    optimizer.grad_scale = (squares.sqrt() / CLIP).clamp(min=1)
    optimizer.step()
    optimizer.zero_grad()


def learning_rate(step: int) -> float:
    peak, least = _OPTIMIZER["learning_rate"], _OPTIMIZER["min_learning_rate"]
    warm_up = _OPTIMIZER["warmup_steps"]
    if step <= warm_up:
        return float(peak * step / warm_up)
    progress = (step - warm_up) / (_JOB["training"]["steps"] - warm_up)
    return float(least + (peak - least) * (1 + math.cos(math.pi * progress)) / 2)


def _release_start_up_memory() -> None:
    """Keeps what the loader and the compiler freed from counting as memory for training."""
    gc.collect()
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)


def train(optimizer: torch.optim.AdamW, take_step: Callable[[torch.Tensor], float]) -> None:
    """Gives each global batch to `take_step`, and reports its loss as `baton run` does."""
    path = Path(_JOB["data"]["sources"][0]["path"]).with_suffix(".bin")
    tokens = torch.from_file(str(path), size=path.stat().st_size // 2, dtype=torch.uint16)
    samples = tokens.unfold(0, SEQUENCE + 1, SEQUENCE)
    with Path("metrics" if RANK == 0 else os.devnull).open("w") as metrics:
        end = time.perf_counter()
        for step, batch in enumerate(samples.split(BATCH), start=1):
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(step)
            loss = take_step(batch.long())
            if step == 1:
                _release_start_up_memory()
            start, end = end, time.perf_counter()
            line = {"lm_loss": loss, "step_seconds": end - start}
            print(json.dumps(line), file=metrics, flush=True)
