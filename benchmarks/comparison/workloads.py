"""The models, batches and optimizers that every trainer in a comparison is given."""

from dataclasses import dataclass, field, replace
from typing import Any

CONSTANT_RATE = {"learning_rate": 3e-4, "min_learning_rate": 3e-4, "warmup_steps": 0, "beta2": 0.95}


@dataclass(frozen=True)
class Workload:
    experts: int
    expert_width: int
    top_k: int
    layers: int = 4
    hidden: int = 512
    heads: int = 8
    kv_heads: int = 4
    # With it the model is a Qwen3-MoE, and without it a Mixtral.
    qk_norm: bool = False
    vocabulary: int = 8192
    balance_loss: float = 0.0
    sequence: int = 256
    batch: int = 8
    microbatch: int = 8
    optimizer: dict[str, Any] = field(default_factory=CONSTANT_RATE.copy)
    # Timed steps, before the next trainer has the cores.
    steps_a_turn: int = 3

    @property
    def tokens_a_step(self) -> int:
        return self.batch * self.sequence

    def with_batch(self, batch: int, microbatch: int) -> "Workload":
        return replace(self, batch=batch, microbatch=microbatch)


FINE = Workload(experts=64, expert_width=128, top_k=8)
COARSE = Workload(experts=8, expert_width=1024, top_k=2)
# examples/shakespeare.yaml
SMALL = Workload(
    experts=8,
    expert_width=176,
    top_k=2,
    hidden=128,
    heads=4,
    qk_norm=True,
    vocabulary=257,
    balance_loss=0.01,
    sequence=64,
    batch=12,
    microbatch=6,
    optimizer={
        "learning_rate": 1e-3,
        "min_learning_rate": 1e-4,
        "warmup_steps": 100,
        "beta2": 0.99,
    },
    steps_a_turn=30,
)

SHAPES = {"fine": FINE, "coarse": COARSE, "small": SMALL}
