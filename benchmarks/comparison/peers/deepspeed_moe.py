"""Trains with DeepSpeed's AutoEP, which spreads a transformers model's experts, dropless."""

import deepspeed
import torch

from comparison.peers import job, model


def main() -> None:
    job.join_ranks()
    # Only inference uses this extension, which DeepSpeed would otherwise build at once.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    config = {
        "train_batch_size": job.BATCH,
        "train_micro_batch_size_per_gpu": job.MICROBATCH,
        "gradient_clipping": job.CLIP,
        "expert_parallel": {"enabled": True, "autoep_size": job.RANKS, "preset_model": "mixtral"},
        # Its experts cannot be compiled in fp32.
        "compile": {"autoep_non_moe": True},
    }
    whole = model.load()
    engine, *_ = deepspeed.initialize(model=whole, optimizer=job.make_optimizer, config=config)
    whole.forward = model.Losses(whole).forward
    engine.compile(compile_kwargs={"dynamic": False})

    def take_step(batch: torch.Tensor) -> float:
        loss, lm_loss = engine(batch.chunk(job.RANKS)[job.RANK])
        engine.backward(loss)
        engine.step()
        return job.mean_over_ranks(lm_loss.clone())

    job.train(engine.optimizer, take_step)


if __name__ == "__main__":
    main()
