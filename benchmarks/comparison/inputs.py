"""Writes the weights, the tokens and the job file that Baton and its peers all read."""

import json
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from comparison.workloads import Workload

# No run reaches its last step, after which Baton would save a checkpoint.
JOB_STEPS = 100_000
TOKENS = 1 << 22


def write_model(folder: Path, workload: Workload) -> None:
    sizes = {
        "vocab_size": workload.vocabulary,
        "hidden_size": workload.hidden,
        "num_hidden_layers": workload.layers,
        "num_attention_heads": workload.heads,
        "num_key_value_heads": workload.kv_heads,
        "num_experts_per_tok": workload.top_k,
        "router_aux_loss_coef": 0.0,
    }
    if workload.qk_norm:
        config = transformers.Qwen3MoeConfig(
            num_experts=workload.experts,
            moe_intermediate_size=workload.expert_width,
            norm_topk_prob=True,
            **sizes,
        )
    else:
        config = transformers.MixtralConfig(
            num_local_experts=workload.experts, intermediate_size=workload.expert_width, **sizes
        )
    transformers.logging.disable_progress_bar()
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def write_tokens(prefix: Path, count: int, vocabulary: int) -> None:
    """Writes one document of random tokens in Megatron's format."""
    tokens = torch.randint(vocabulary, (count,)).to(torch.uint16)
    prefix.with_suffix(".bin").write_bytes(tokens.numpy().tobytes())
    index = struct.pack("<9sQBQQiqqq", b"MMIDIDX", 1, 8, 1, 2, count, 0, 0, 1)
    prefix.with_suffix(".idx").write_bytes(index)


@contextmanager
def written(workload: Workload) -> Iterator[Path]:
    """A temporary folder with the workload's `model` and `tokens`."""
    with tempfile.TemporaryDirectory(prefix="baton-") as name:
        folder = Path(name)
        torch.manual_seed(0)
        write_model(folder / "model", workload)
        write_tokens(folder / "tokens", TOKENS, workload.vocabulary)
        yield folder


def write_job(inputs: Path, workload: Workload, parallelism: dict[str, Any]) -> Path:
    """Returns a new folder within `inputs`, which holds job.json."""
    job = {
        "name": "speed",
        "device": "cpu",
        "model": {
            "init_from": str(inputs / "model"),
            "moe": {"aux_loss_coeff": workload.balance_loss},
        },
        "data": {
            "sources": [{"path": str(inputs / "tokens")}],
            "sequence_length": workload.sequence,
            "shuffle": False,
        },
        "training": {
            "steps": JOB_STEPS,
            "global_batch_size": workload.batch,
            "micro_batch_size": workload.microbatch,
        },
        "optimizer": {
            "decay": "cosine",
            "beta1": 0.9,
            "weight_decay": 0.1,
            "clip_grad_norm": 1.0,
            **workload.optimizer,
        },
        "parallelism": parallelism,
        "precision": {"dtype": "fp32"},
        "checkpoint": {"interval": 0},
    }
    folder = Path(tempfile.mkdtemp(dir=inputs))
    (folder / "job.json").write_text(json.dumps(job))
    return folder
