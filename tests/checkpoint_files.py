"""Reads a checkpoint as docs/formats.md describes it, with none of Baton's code."""

import json

import numpy
import torch


def latest_manifest(directory):
    return max(directory.glob("attempt-*/step-*/manifest.json"))


def read_tensors(directory, kind):
    """The latest checkpoint's whole tensors of one kind: weight, exp_avg or exp_avg_sq."""
    manifest = latest_manifest(directory)
    tensors = {}
    for shard in json.loads(manifest.read_text())["shards"]:
        for piece in shard["pieces"]:
            if piece["kind"] != f"TENSOR_KIND_{kind.upper()}":
                continue
            whole, offsets, shape = (
                [int(n) for n in piece[key]] for key in ("global_shape", "offsets", "shape")
            )
            values = numpy.fromfile(
                manifest.parent / shard["name"],
                dtype="<f4",
                count=numpy.prod(shape),
                offset=int(piece["file_offset"]),
            )
            tensor = tensors.setdefault(piece["name"], torch.full(whole, torch.nan))
            box = tuple(slice(o, o + n) for o, n in zip(offsets, shape, strict=True))
            tensor[box] = torch.from_numpy(values).view(shape)
    return tensors


def flip_last_byte(path):
    contents = bytearray(path.read_bytes())
    contents[-1] ^= 1
    path.write_bytes(contents)
