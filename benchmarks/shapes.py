"""The models and the batch that every trainer in the comparison is given."""

from dataclasses import dataclass

LAYERS = 4
HIDDEN = 512
HEADS = 8
KV_HEADS = 4
VOCABULARY = 8192
BATCH = 8
SEQUENCE = 256

LEARNING_RATE = 3e-4
BETAS = (0.9, 0.95)
WEIGHT_DECAY = 0.1
CLIP = 1.0


@dataclass(frozen=True)
class Experts:
    count: int
    width: int
    top_k: int


SHAPES = {"coarse": Experts(8, 1024, 2), "fine": Experts(64, 128, 8)}
