"""Prints the FLOP/s of LibTorch's fastest large fp32 product, by MKL or by oneDNN."""

import functools
import timeit

import torch

SIZES = [(2048, 2048, 2048), (4096, 1024, 4096), (2048, 512, 8192)]
REPEATS = 3


def best_rate(rows: int, depth: int, columns: int) -> float:
    left, right = torch.randn(rows, depth), torch.randn(columns, depth)
    out = torch.empty(rows, columns)
    products = [
        functools.partial(torch.mm, left, right.T, out=out),
        functools.partial(torch.mm, left, right.T.contiguous(), out=out),
        functools.partial(torch.ops.mkldnn._linear_pointwise, left, right, None, "none", [], ""),
    ]
    seconds = min(min(timeit.repeat(product, number=1, repeat=REPEATS)) for product in products)
    return 2 * rows * depth * columns / seconds


if __name__ == "__main__":
    print(max(best_rate(*size) for size in SIZES))
