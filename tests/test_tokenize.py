"""`baton data tokenize`, against transformers and Hugging Face's tokenizers."""

import gzip
import json
import os
import random
import shutil
import signal
import struct
import sys

import pytest
from file_faults import FileFaults
from harness import baton, children, is_running, make_text, train, wait_until, write_job
from hub import download
from tiny_tokenizers import TEXTS, json_lines, train_tokenizer
from token_files import read_documents, read_pair
from tokenizers import Tokenizer, models, pre_tokenizers


def long_text():
    """Baton cuts it every 128 KiB: in prose, in Chinese, in blanks and in a run of digits."""
    draw = random.Random(0)
    prose = " ".join(draw.choices(" ".join(TEXTS).replace("\r", "").split(" "), k=15_000))
    chinese = "".join(draw.choices("我喜欢吃饺子東京日本首都。", k=44_000))
    text = prose + chinese
    for filler, end in ((" ", 392_000), ("7", 530_000)):
        text += make_text(30_000)[: end - 12_000 - len(text.encode())] + filler * 12_001 + "end"
    return text + make_text(40_000)


def tokenize(tokenizer, out, *arguments, **options):
    return baton("data", "tokenize", *arguments, "--tokenizer", tokenizer, "--out", out, **options)


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "corpus.jsonl"
    path.write_text(json_lines(make_text(40, seed) for seed in range(4000)))
    return path


@pytest.mark.parametrize(
    "name", ["openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-uncased"]
)
def test_ids_equal_those_of_transformers(tmp_path, name):
    from transformers import AutoTokenizer

    folder = download(name)
    theirs = AutoTokenizer.from_pretrained(folder)
    end = theirs.sep_token_id if theirs.eos_token_id is None else theirs.eos_token_id
    (tmp_path / "a.jsonl").write_text(json_lines(TEXTS))
    (tmp_path / "b.txt").write_text(long_text())

    result = tokenize(folder, "out", "a.jsonl", "b.txt", "--json", cwd=tmp_path)
    encoded = theirs([*TEXTS, long_text()], add_special_tokens=False).input_ids
    expected = [[*ids, end] for ids in encoded]
    assert read_documents(tmp_path / "out") == ("uint16", expected)
    assert json.loads(result.stdout) == {
        "prefix": "out",
        "documents": len(expected),
        "tokens": sum(map(len, expected)),
        "dtype": "uint16",
        "files": 2,
        "vocab_size": len(theirs),
        "end_of_document": end,
        "skipped_lines": 0,
    }


@pytest.mark.parametrize("kind", ["no words", "bytes"])
def test_a_long_document_is_neither_changed_by_cuts_nor_truncated(tmp_path, kind):
    tokenizer = train_tokenizer(tmp_path, kind)
    laughs = [make_text(26_000)[:length] + "ha" * 9000 for length in (125_001, 125_003)]
    texts = ["short", long_text(), *laughs]
    expected = [[*tokenizer.encode(text).ids, 1] for text in texts]
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=8)
    tokenizer.model.dropout = 0.5
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "a.jsonl").write_text(json_lines(texts))

    tokenize("tokenizer.json", "out", "a.jsonl", "--workers", 2, cwd=tmp_path)
    assert read_documents(tmp_path / "out") == ("uint16", expected)


def test_an_added_id_of_70000_survives(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({f"w{i}": i for i in range(70_000)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_tokens(["<new>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "a.jsonl").write_text(json_lines(["w5", "w7 <new>"]))

    refused = tokenize(".", "out", "a.jsonl", cwd=tmp_path, status=2)
    assert "names no token to end a document with; give an id in --end-of" in refused.stderr
    tokenize(".", "out", "a.jsonl", "--end-of-document", 1, cwd=tmp_path)
    assert read_documents(tmp_path / "out") == ("int32", [[5, 1], [7, 70_000, 1]])


def test_the_output_does_not_depend_on_the_workers(tmp_path, corpus):
    tokenizer = train_tokenizer(tmp_path)
    for workers in (1, 3):
        tokenize(tmp_path, tmp_path / f"by{workers}", corpus, "--workers", workers)
    assert read_pair(tmp_path / "by1") == read_pair(tmp_path / "by3")
    texts = [json.loads(line)["text"] for line in corpus.read_text().splitlines()]
    expected = [[*encoding.ids, 1] for encoding in tokenizer.encode_batch(texts)]
    assert read_documents(tmp_path / "by3") == ("uint16", expected)


def zstd_frame(data):
    """A frame of stored blocks, as RFC 8878 lays it out."""
    blocks = [data[start : start + 100_000] for start in range(0, len(data), 100_000)]
    frame = b"\x28\xb5\x2f\xfd\x00\x58"
    for number, block in enumerate(blocks, 1):
        frame += (len(block) << 3 | (number == len(blocks))).to_bytes(3, "little") + block
    return frame


def in_two(compress, data):
    return compress(data[:300_001]) + compress(data[300_001:])


SKIPPABLE_FRAME = struct.pack("<II", 0x184D2A50, 3) + b"abc"

SAVED_AS = {
    "mark.jsonl": lambda text: text.encode("utf-8-sig"),
    "crlf.jsonl": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines.jsonl": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no final newline.jsonl": lambda text: text.rstrip().encode(),
    "données [1]/utf-16.jsonl": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian.json": lambda text: text.encode("utf-16-be"),
    "members.jsonl.gz": lambda text: in_two(gzip.compress, text.encode()) + bytes(9),
    "frames.jsonl.zst": lambda text: SKIPPABLE_FRAME + in_two(zstd_frame, text.encode()),
    "utf-16 and no extension": lambda text: gzip.compress(text.encode("utf-16")),
}


def test_files_read_the_same_however_they_were_saved(tmp_path):
    texts = TEXTS * 1500
    expected = ("uint16", [[*text.encode(), 256] for text in texts])
    for number, (name, save) in enumerate(SAVED_AS.items()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(save(json_lines(texts, "body")))
        out = tmp_path / "été 2" / str(number)
        tokenize("bytes", out, tmp_path / name, "--text-key", "body")
        assert read_documents(out) == expected, name


def test_inputs_keep_their_order_and_globs_are_sorted(tmp_path):
    for name in ("z.txt", "b/2.txt", "b/c/1.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    tokenize("bytes", "out.bin", "z.txt", "b/**/*.txt", cwd=tmp_path)
    names = [bytes(ids[:-1]) for ids in read_documents(tmp_path / "out")[1]]
    assert names == [b"z.txt", b"b/2.txt", b"b/c/1.txt"]


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("a.jsonl.gz", lambda data: gzip.compress(data)[:-3], "a.jsonl.gz is cut short"),
        ("a.jsonl.gz", lambda data: gzip.compress(data)[:-8] + bytes(8), "a.jsonl.gz is damaged"),
        ("a.jsonl.gz", lambda data: gzip.compress(data) + b"more", "a.jsonl.gz is damaged"),
        ("a.jsonl.zst", lambda data: in_two(zstd_frame, data)[:-99], "a.jsonl.zst is cut short"),
        ("a.txt.zst", lambda data: b"", "a.txt.zst is cut short"),
        ("a.txt", lambda data: b"", "there is no text in a.txt"),
        ("a.jsonl", lambda data: data.replace(b"text", b"body"), "there is no text in a.jsonl"),
    ],
)
def test_a_spoilt_file_is_refused_even_when_lines_are_skipped(
    tmp_path, corpus, name, spoil, message
):
    (tmp_path / name).write_bytes(spoil(corpus.read_bytes()))
    result = tokenize("bytes", "out/a", name, "--skip-bad-lines", cwd=tmp_path, status=2)
    assert message in result.stderr
    assert os.listdir(tmp_path / "out") == []


def test_a_bad_line_is_named_and_can_be_skipped(tmp_path):
    tokenizer = train_tokenizer(tmp_path)
    (tmp_path / "a.jsonl").write_text('{"text": "the"}\n\n{"text": "cut\n{"id": 1}\n{"text": "a"}')
    (tmp_path / "b.txt").write_bytes(b"two\ncaf\xe9\nexperts")

    assert "a.jsonl:3: the line is not" in tokenize(".", "o", "a.*", cwd=tmp_path, status=2).stderr
    assert "b.txt:2: the line is not" in tokenize(".", "o", "b.txt", cwd=tmp_path, status=2).stderr
    result = tokenize(".", "o", "a.jsonl", "b.txt", "--skip-bad-lines", "--json", cwd=tmp_path)
    places = [line.split()[1] for line in result.stderr.splitlines()]
    assert places == ["a.jsonl:3:", "a.jsonl:4:", "b.txt:2:"]
    assert json.loads(result.stdout)["skipped_lines"] == 3
    expected = [[*tokenizer.encode(text).ids, 1] for text in ("the", "a", "two\nexperts")]
    assert read_documents(tmp_path / "o")[1] == expected


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_leaves_no_pair_and_no_process(tmp_path, spawn, corpus, stop):
    train_tokenizer(tmp_path)
    out = tmp_path / "out" / "a"
    faults = FileFaults(tmp_path)
    command = ["baton", "data", "tokenize", corpus, "--tokenizer", tmp_path, "--out", out]
    with faults.block("write", "*/tokens") as stalled:
        process = spawn(*command, env=faults.environment())
        stalled.wait()
        assert "another process is writing" in tokenize("bytes", out, corpus, status=2).stderr
        helpers = children(process.pid)
        process.send_signal(stop)
        assert process.wait(60) == (1 if stop == signal.SIGINT else -stop)
    assert helpers
    wait_until(lambda: not any(map(is_running, helpers)), "the tokenizers to end")
    assert os.listdir(out.parent) == ([] if stop == signal.SIGINT else [".a.unfinished"])

    tokenize("bytes", out, corpus)
    assert sorted(os.listdir(out.parent)) == ["a.bin", "a.idx"]


def test_an_existing_pair_is_replaced_whole_and_only_on_request(tmp_path, corpus):
    out = tmp_path / "out" / "a"
    (tmp_path / "old.txt").write_text("old")
    tokenize("bytes", out, tmp_path / "old.txt")
    old = read_pair(out)
    faults = FileFaults(tmp_path)

    def replace(status):
        return tokenize(
            "bytes", out, corpus, "--overwrite", env=faults.environment(), status=status
        )

    for operation, name in (("write", "tokens"), ("write", "index"), ("rename", "index")):
        with faults.fail(operation, f"*/{name}"):
            assert "No space left on device" in replace(status=1).stderr
        assert read_pair(out) == old
        assert sorted(os.listdir(out.parent)) == ["a.bin", "a.idx"]

    for name in ("a.bin", "tokens", "index"):
        with faults.kill("rename", f"*/{name}"):
            replace(status=-signal.SIGKILL)
        assert not out.with_suffix(".idx").exists()
        assert "add --overwrite" in tokenize("bytes", out, corpus, status=2).stderr
        assert read_pair(out) == old

    replace(status=0)
    assert len(read_documents(out)[1]) == 4000


def test_python_is_found_or_its_lack_explained(tmp_path, corpus):
    train_tokenizer(tmp_path)
    (tmp_path / "tokenizers.py").write_text("raise SystemExit('imported from the current folder')")
    programs = tmp_path / "bin"
    programs.mkdir()
    shutil.copy(shutil.which("baton"), programs)

    def run(status, **variables):
        environment = {"PATH": str(programs), **variables}
        arguments = (".", "out", corpus, "--overwrite", "--workers", 1)
        return tokenize(*arguments, cwd=tmp_path, env=environment, status=status).stderr

    assert "pip install tokenizers`, or set BATON_PYTHON" in run(status=1)
    (programs / "baton-python").symlink_to(sys.executable)
    run(status=0)
    assert "missing: cannot run it" in run(status=1, BATON_PYTHON="missing")
    (programs / "baton-python").rename(programs / "python3")
    run(status=0)


def test_a_job_reads_text_as_the_command_does(tmp_path):
    vocab_size = train_tokenizer(tmp_path / "words").get_vocab_size()
    lines = json_lines([make_text(50, seed) for seed in range(40)], "body") + "bad line\n"
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    tokenize("words", "a", "a.jsonl.gz", "--text-key", "body", "--skip-bad-lines", cwd=tmp_path)

    def losses(name, **data):
        job = write_job(
            tmp_path, name=name, model={"vocab_size": vocab_size}, training={"steps": 2}, data=data
        )
        return [step["lm_loss"] for step in train(job, "--threads", 1)]

    source = {"path": "a.jsonl.gz", "text_key": "body"}
    from_text = losses("text", sources=[source], tokenizer="words", skip_bad_lines=True)
    assert from_text == losses("tokens", sources=[{"path": "a"}])
