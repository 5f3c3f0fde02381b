"""Trains with transformers: in one process, or in several under DistributedDataParallel."""

import torch

from comparison.peers import grouped_product, job, model, row_sums


def main() -> None:
    grouped_product.install()
    if torch.get_num_threads() > 1:
        row_sums.install()
    losses = model.Losses(model.load())
    optimizer = job.make_optimizer(losses.parameters())
    if job.RANKS > 1:
        job.join_ranks()
        losses = torch.nn.parallel.DistributedDataParallel(
            losses, broadcast_buffers=False, gradient_as_bucket_view=True
        )
    # DistributedDataParallel cuts the graph, to reduce gradients while the backward goes on.
    losses = torch.compile(
        losses, dynamic=False, fullgraph=job.RANKS == 1, options={"cpp_wrapper": True}
    )

    def take_step(batch: torch.Tensor) -> float:
        microbatches = batch.chunk(job.RANKS)[job.RANK].split(job.MICROBATCH)
        total = torch.zeros(())
        for samples in microbatches:
            loss, lm_loss = losses(samples)
            (loss / len(microbatches)).backward()
            total += lm_loss
        job.clip_and_update(optimizer)
        return job.mean_over_ranks(total) / len(microbatches)

    job.train(optimizer, take_step)


if __name__ == "__main__":
    main()
