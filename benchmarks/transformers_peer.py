"""Trains a Hugging Face folder with transformers, and writes metrics as `baton run` does."""

import argparse
import json
import time
from pathlib import Path

import shapes
import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tokens", type=Path, help="a file of uint16 token ids")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--metrics-file", type=Path, required=True)
    arguments = parser.parse_args()

    model = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.model, dtype=torch.float32, experts_implementation="grouped_mm"
    )
    model.train()
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(
        groups, shapes.LEARNING_RATE, shapes.BETAS, weight_decay=shapes.WEIGHT_DECAY, fused=True
    )
    tokens = torch.frombuffer(bytearray(arguments.tokens.read_bytes()), dtype=torch.uint16).long()
    samples = tokens.unfold(0, shapes.SEQUENCE + 1, shapes.SEQUENCE)

    with arguments.metrics_file.open("w") as metrics:
        for batch in samples.split(shapes.BATCH)[: arguments.steps]:
            start = time.perf_counter()
            logits = model(batch[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
            del logits
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), shapes.CLIP, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            line = {"lm_loss": loss.item(), "step_seconds": time.perf_counter() - start}
            print(json.dumps(line), file=metrics)


if __name__ == "__main__":
    main()
