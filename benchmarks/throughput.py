"""Trains the same model on the same tokens with Baton and with transformers, in turn.

Run it on an idle machine:  ./dev python benchmarks/throughput.py
"""

import argparse
import json
import os
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import shapes
import torch
import transformers

WARM_UP_STEPS = 2

# glibc otherwise maps each large tensor anew, which costs PyTorch a fifth of its speed or more.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def write_model(folder: Path, experts: shapes.Experts) -> None:
    config = transformers.MixtralConfig(
        vocab_size=shapes.VOCABULARY,
        hidden_size=shapes.HIDDEN,
        num_hidden_layers=shapes.LAYERS,
        num_attention_heads=shapes.HEADS,
        num_key_value_heads=shapes.KV_HEADS,
        num_local_experts=experts.count,
        intermediate_size=experts.width,
        num_experts_per_tok=experts.top_k,
        router_aux_loss_coef=0.0,
    )
    transformers.MixtralForCausalLM(config).save_pretrained(folder)


def write_tokens(prefix: Path, count: int) -> None:
    """Writes one document of random tokens in Megatron's format."""
    tokens = torch.randint(shapes.VOCABULARY, (count,)).to(torch.uint16)
    prefix.with_suffix(".bin").write_bytes(tokens.numpy().tobytes())
    index = struct.pack("<9sQBQQiqqq", b"MMIDIDX", 1, 8, 1, 2, count, 0, 0, 1)
    prefix.with_suffix(".idx").write_bytes(index)


def write_job(path: Path, steps: int) -> None:
    job = {
        "name": "checkpoints",
        "device": "cpu",
        "model": {"init_from": "model"},
        "data": {
            "sources": [{"path": "tokens"}],
            "sequence_length": shapes.SEQUENCE,
            "shuffle": False,
        },
        "training": {
            "steps": steps,
            "global_batch_size": shapes.BATCH,
            "micro_batch_size": shapes.BATCH,
        },
        "optimizer": {
            "learning_rate": shapes.LEARNING_RATE,
            "warmup_steps": 0,
            "decay": "constant",
            "beta1": shapes.BETAS[0],
            "beta2": shapes.BETAS[1],
            "weight_decay": shapes.WEIGHT_DECAY,
            "clip_grad_norm": shapes.CLIP,
        },
        "precision": {"dtype": "fp32"},
    }
    path.write_text(json.dumps(job))


def run(command: list[str], folder: Path, variables: dict[str, str]) -> tuple[float, float]:
    """Returns the median tokens a second after the warm-up, and the last loss."""
    result = subprocess.run(
        [*command, "--metrics-file", "metrics"],
        cwd=folder,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    steps = [json.loads(line) for line in (folder / "metrics").read_text().splitlines()]
    seconds = statistics.median(step["step_seconds"] for step in steps[WARM_UP_STEPS:])
    return shapes.BATCH * shapes.SEQUENCE / seconds, steps[-1]["lm_loss"]


def describe(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def compare(name: str, folder: Path, steps: int, rounds: int, threads: int) -> str:
    """Returns a row of the table."""
    torch.manual_seed(0)
    write_model(folder / "model", shapes.SHAPES[name])
    write_tokens(folder / "tokens", steps * shapes.BATCH * shapes.SEQUENCE + 1)
    write_job(folder / "job.json", steps)
    peer = [sys.executable, str(Path(__file__).resolve().with_name("transformers_peer.py"))]
    peer += ["model", "tokens.bin", f"--steps={steps}"]
    variables = {"OMP_NUM_THREADS": str(threads)}

    ours, theirs = [], []
    for _ in range(rounds):
        speed, loss = run(["baton", "run", "job.json"], folder, variables)
        shutil.rmtree(folder / "checkpoints")
        peer_speed, peer_loss = run(peer, folder, variables | KEEP_FREED_MEMORY)
        # Equal losses show that the two did the same work.
        if abs(loss - peer_loss) > 1e-3:
            sys.exit(f"{name}: Baton ended at loss {loss}, and transformers at {peer_loss}")
        ours.append(speed)
        theirs.append(peer_speed)
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"| {name} | {describe(ours, 0)} | {describe(theirs, 0)} | {describe(ratios, 2)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=shapes.SHAPES, default=list(shapes.SHAPES))
    parser.add_argument("--steps", type=int, default=8, help="timed steps a run")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each trainer")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()

    print(f"{arguments.threads} threads, {torch.backends.cpu.get_cpu_capability()}\n")
    print("| Shape | Baton, tokens/s | transformers, tokens/s | Ratio |\n|---|---|---|---|")
    for name in arguments.shapes:
        with tempfile.TemporaryDirectory() as folder:
            steps = WARM_UP_STEPS + arguments.steps
            row = compare(name, Path(folder), steps, arguments.rounds, arguments.threads)
            print(row, flush=True)


if __name__ == "__main__":
    main()
