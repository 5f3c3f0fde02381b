"""Measures how long a job takes to start on very large token files, and what it then holds.

The tokens are sparse files, and the shards' indices are links to one file, so it needs about 200 MB
of disk:  ./dev python benchmarks/data_scale.py
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from array import array
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, cycle, islice
from pathlib import Path
from random import Random

from comparison.usage import bytes_read, family, peak_mib
from rig import harness

START_SECONDS = 30
OPEN_SECONDS = 2
RESUME_AT = 100_000_000
UINT16 = 8
MODEL = {"num_layers": 1, "hidden_size": 16, "num_attention_heads": 2, "num_kv_heads": 2}
BATCH = {"global_batch_size": 256, "micro_batch_size": 16}


@dataclass
class Usage:
    """The last three are the most of any one process."""

    seconds: float = 0
    mebibytes_read: float = 0
    mebibytes: float = 0
    descriptors: int = 0
    mappings: int = 0

    def sample(self, pid: int) -> None:
        folder = Path(f"/proc/{pid}")
        with suppress(OSError):  # It has ended.
            self.mebibytes = max(self.mebibytes, peak_mib(pid))
            self.descriptors = max(self.descriptors, len(list((folder / "fd").iterdir())))
            self.mappings = max(self.mappings, (folder / "maps").read_text().count("\n"))

    def row(self, case: str) -> str:
        return (
            f"| {case} | {self.seconds:.2f} s | {self.mebibytes_read:,.0f} | "
            f"{self.mebibytes:,.0f} | {self.descriptors} | {self.mappings:,} |"
        )


def measure(*arguments: object) -> Usage:
    """Runs `baton`, and samples its processes about twenty times a second."""
    usage = Usage()
    read_before, started = bytes_read(os.getpid()), time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(["baton", *map(str, arguments)], stdout=log, stderr=log)
        while process.poll() is None:
            for pid in family(process.pid):
                usage.sample(pid)
            time.sleep(0.05)
        usage.seconds = time.monotonic() - started
        usage.mebibytes_read = (bytes_read(os.getpid()) - read_before) / 2**20
        log.seek(0)
        assert process.returncode == 0, log.read()
    return usage


def write_index(path: Path, documents: int, mean_length: int) -> int:
    """Returns the size of its .bin file. Lengths are exponential, roughly as in a web crawl."""
    generator = Random(0)
    drawn = [1 + int(generator.expovariate(1 / mean_length)) for _ in range(200_000)]
    lengths = array("i", islice(cycle(drawn), documents))
    offsets = array("q", accumulate((2 * length for length in lengths), initial=0))
    size = offsets.pop()
    with path.open("wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, UINT16, documents, documents + 1))
        for entries in (lengths, offsets, array("q", range(documents + 1))):
            entries.tofile(file)
        file.flush()
        os.fsync(file.fileno())
    return size


def write_shards(folder: Path, shards: int, sources: int, documents: int) -> int:
    """Each source is a folder. Returns the bytes of all tokens."""
    index = folder / "index"
    size = write_index(index, documents, 1000)
    for shard in range(shards):
        prefix = folder / f"source_{shard % sources}" / f"shard_{shard:05}"
        prefix.parent.mkdir(exist_ok=True)
        os.link(index, prefix.with_suffix(".idx"))
        with prefix.with_suffix(".bin").open("wb") as file:
            file.truncate(size)
    return size * shards


def drop_from_cache(folder: Path) -> None:
    for path in [folder / "index", *folder.glob("source_*/*.bin")]:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_job(folder: Path, sources: int, steps: int) -> Path:
    data = {
        "sources": [{"path": f"source_{i}/shard_*", "weight": 1 + i % 7} for i in range(sources)],
        "sequence_length": 128,
        "mask_documents": True,
    }
    return Path(
        harness.write_job(folder, model=MODEL, data=data, training=BATCH | {"steps": steps})
    )


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def latest_manifest(folder: Path) -> Path:
    return max(folder.glob("tiny/attempt-*/step-*/manifest.json"))


def move_checkpoint(folder: Path, position: int) -> None:
    path = latest_manifest(folder)
    manifest = json.loads(path.read_text()) | {"samples_consumed": str(position)}
    del manifest["manifest_crc32c"]
    text = json.dumps(manifest, indent=1).removesuffix("\n}") + ",\n "
    path.write_text(f'{text}"manifest_crc32c": {crc32c(text.encode())}\n}}\n')


def start_and_resume(shards: int, sources: int) -> float:
    """Times a job of one step from start to end, and then one more. Returns the longer time."""
    with tempfile.TemporaryDirectory(prefix="baton-") as name:
        folder = Path(name)
        size = write_shards(folder, shards, sources, documents=201_000)
        case = f"{size / 1e9:,.1f} GB in {shards:,} shards and {sources:,} sources"
        drop_from_cache(folder)
        first = measure("run", write_job(folder, sources, steps=1))
        print(first.row(f"{case}: the first step"), flush=True)

        move_checkpoint(folder, RESUME_AT)
        drop_from_cache(folder)
        resumed = measure("run", write_job(folder, sources, steps=2))
        position = int(json.loads(latest_manifest(folder).read_text())["samples_consumed"])
        assert position == RESUME_AT + BATCH["global_batch_size"]
        print(resumed.row(f"The same: a step at sample {RESUME_AT:,}"), flush=True)
        drop_from_cache(folder)
        return max(first.seconds, resumed.seconds)


def open_many_documents(documents: int) -> float:
    with tempfile.TemporaryDirectory(prefix="baton-") as name:
        folder = Path(name)
        write_shards(folder, shards=1, sources=1, documents=documents)
        drop_from_cache(folder)
        usage = measure("validate", write_job(folder, sources=1, steps=1))
        print(usage.row(f"`validate` on one file of {documents:,} documents"), flush=True)
        return usage.seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=5000, help="of 400 MB each")
    parser.add_argument("--sources", type=int, nargs="+", default=[1, 100], help="to blend")
    arguments = parser.parse_args()

    print("| Case | Time | Read, MiB | Memory, MiB | Open files | Mappings |")
    print("|---|---|---|---|---|---|")
    start_and_resume(shards=1, sources=1)
    slowest = max(start_and_resume(arguments.shards, sources) for sources in arguments.sources)
    met = open_many_documents(10_000_000) < OPEN_SECONDS and slowest < START_SECONDS
    print(
        f"\nThe targets of {START_SECONDS} s and {OPEN_SECONDS} s are {'met' if met else 'missed'}."
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
