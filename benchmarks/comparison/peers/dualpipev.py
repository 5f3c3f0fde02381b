"""Trains transformers' layers with torch.distributed.pipelining's DualPipeV.

It cannot split the backward of a compiled stage, so there are two ways to run it: as it is, or with
--compiled stages whose weight gradients are not deferred.
"""

import argparse
from typing import Any

import torch
from torch.distributed import pipelining

from comparison.peers import grouped_product, job, model


class GlooStage(pipelining.PipelineStage):  # type: ignore[misc]
    def _get_init_p2p_neighbors_ops(self) -> list[torch.distributed.P2POp]:
        """These warm NCCL up. At the turn of the V they go to the same rank, which Gloo refuses."""
        return []


class CompiledStage(GlooStage):
    def __init__(self, module: torch.nn.Module, *arguments: Any) -> None:
        # The schedule refuses a compiled module, but not a compiled method.
        module.forward = torch.compile(module.forward, dynamic=False)
        super().__init__(module, *arguments)

    def backward_one_chunk(self, *arguments: Any, **options: Any) -> None:
        super().backward_one_chunk(*arguments, **options | {"full_backward": True})

    def backward_weight_one_chunk(self, *arguments: Any, **options: Any) -> None:
        """The full backward has already done this."""


def make_stages(kind: type[GlooStage]) -> list[GlooStage]:
    """Rank r has stages r and 2P-1-r, as in Baton."""
    whole, count = model.load(), 2 * job.RANKS
    return [
        kind(model.Stage(whole, index, count), index, count, torch.device("cpu"))
        for index in (job.RANK, count - 1 - job.RANK)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiled", action="store_true")
    compiled = parser.parse_args().compiled
    if compiled:
        grouped_product.install()
    job.join_ranks()
    stages = make_stages(CompiledStage if compiled else GlooStage)
    optimizer = job.make_optimizer(p for stage in stages for p in stage.submod.parameters())
    schedule = pipelining.ScheduleDualPipeV(
        stages, job.BATCH // job.MICROBATCH, loss_fn=model.cross_entropy
    )

    def take_step(batch: torch.Tensor) -> float:
        losses: list[torch.Tensor] = []
        if job.RANK == 0:
            schedule.step(batch[:, :-1], target=batch[:, 1:], losses=losses, return_outputs=False)
        else:
            schedule.step()
        job.clip_and_update(optimizer, sharded=True)
        return float(sum(loss.item() for loss in losses)) * job.MICROBATCH / job.BATCH

    job.train(optimizer, take_step)


if __name__ == "__main__":
    main()
