"""Measures the memory and the speed of `baton data tokenize`, on a text and on ten times as much.

Run it on an idle machine:  ./dev python benchmarks/tokenize_memory.py
It downloads GPT-2's tokenizer unless given another, and writes its corpora to TMPDIR.
"""

import argparse
import gzip
import itertools
import json
import random
import resource
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import tokenizers
from comparison import usage

MIB = 1 << 20
# The tokenizers' heaps differ by a few MiB between equal runs.
ALLOWED_GROWTH = 1.05


def documents(size: int) -> Iterator[str]:
    """`size` bytes of made-up words, with Zipf's frequencies, in documents of about 2 kB."""
    draw = random.Random(0)
    words = [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(1, 2 + rank.bit_length() // 2)))
        for rank in range(100_000)
    ]
    shares = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while size > 0:
        text = " ".join(draw.choices(words, cum_weights=shares, k=draw.randint(10, 1000)))
        size -= len(text)
        yield text


def write_json_lines(path: Path, size: int) -> None:
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in documents(size))


def write_one_document(path: Path, size: int) -> None:
    with path.open("w") as file:
        file.writelines(text + "\n" for text in documents(size))


def write_tiny_documents(path: Path, size: int) -> None:
    with gzip.open(path, "wt", compresslevel=1) as file:
        for _ in range(size // MIB):
            file.write('{"text": "8 bytes."}\n' * (MIB // 8))


@dataclass
class Run:
    peak_bytes: int
    seconds: float
    cpu_seconds: float
    documents: int


def note_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Records the most that a process, and each below it, has had resident."""
    for member in usage.family(pid):
        with suppress(OSError):  # It has ended.
            peaks[member] = round(usage.peak_mib(member) * (1 << 20))


def cpu_seconds_of_children() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def tokenize(corpus: Path, tokenizer: str, workers: int) -> Run:
    command = ["baton", "data", "tokenize", str(corpus), "--tokenizer", tokenizer, "--json"]
    command += ["--out", str(corpus.with_name("tokens")), "--overwrite", "--workers", str(workers)]
    peaks: dict[int, int] = {}
    start, cpu_start = time.monotonic(), cpu_seconds_of_children()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            note_peaks(process.pid, peaks)
            time.sleep(0.02)
        seconds = time.monotonic() - start
        if process.returncode != 0:
            sys.exit("baton data tokenize failed")
        report = json.loads(process.communicate()[0])
    return Run(
        sum(peaks.values()), seconds, cpu_seconds_of_children() - cpu_start, report["documents"]
    )


def library_cpu_seconds(corpus: Path, tokenizer_file: str) -> float:
    """The library alone, in this process, on the same file. It writes nothing."""
    start = time.process_time()
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file)
    with gzip.open(corpus, "rt") as lines:
        while batch := list(itertools.islice(lines, 1000)):
            texts = [json.loads(line)["text"] for line in batch]
            for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False):
                assert encoding.ids
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", help="a tokenizer.json")
    parser.add_argument("--mebibytes", type=int, default=4, help="of the smaller text")
    parser.add_argument("--workers", type=int, default=2, help="as many as the machine has cores")
    options = parser.parse_args()
    tokenizer = options.tokenizer or huggingface_hub.hf_hub_download(
        "openai-community/gpt2", "tokenizer.json"
    )
    cases: list[tuple[str, Callable[[Path, int], None], str]] = [
        ("documents.jsonl.gz", write_json_lines, tokenizer),
        ("one-document.txt", write_one_document, tokenizer),
        ("tiny-documents.jsonl.gz", write_tiny_documents, "bytes"),
    ]
    grown = []
    print(f"{'corpus':24}  text, MiB   documents  peak, MiB    MiB/s  MiB/CPU s")
    for name, write, case_tokenizer in cases:
        with tempfile.TemporaryDirectory(prefix="baton-") as folder:
            corpus, runs = Path(folder) / name, []
            for size in (options.mebibytes, 10 * options.mebibytes):
                write(corpus, size * MIB)
                runs.append(run := tokenize(corpus, case_tokenizer, options.workers))
                figures = f"{run.peak_bytes / MIB:10.1f} {size / run.seconds:8.2f}"
                figures += f" {size / run.cpu_seconds:10.2f}"
                print(f"{name:24} {size:10} {run.documents:11} {figures}", flush=True)
            if write is write_json_lines:
                ratio = library_cpu_seconds(corpus, tokenizer) / runs[1].cpu_seconds
                print(f"{'':24} {ratio:.2f} times the library alone, by CPU time", flush=True)
        if runs[1].peak_bytes > ALLOWED_GROWTH * runs[0].peak_bytes:
            grown.append(name)
    if grown:
        sys.exit(f"memory grew with the text of {', '.join(grown)}")


if __name__ == "__main__":
    main()
