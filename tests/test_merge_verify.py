"""`baton data merge` and `baton data verify`, on token files that Baton did not write."""

import json
import os
import struct

import pytest
from harness import baton, baton_json
from token_files import MEGATRON, needs_megatron_files, read_documents, read_pair, write_pair

# Sentences, a document without any, an empty one, and one longer than a block of the reader.
SHORT = [[[1, 2], [3]], [], [[]], [[65_535] * 70_000, [4]]]
WIDE = [[[5]], [[6], [7, 70_000]], [[70_001]]]


def test_merging_keeps_every_sequence_and_takes_the_wider_type(tmp_path):
    write_pair(tmp_path / "in-a", "uint16", SHORT)
    write_pair(tmp_path / "in-b", "int64", WIDE)
    write_pair(tmp_path / "small", "uint8", [[[255]]])

    # The last two are what a shell makes of `small*`.
    inputs = ("in-*", "small.bin", "small.idx")
    result = baton("data", "merge", *inputs, "--out", "all", "--json", cwd=tmp_path)
    expected = write_pair(tmp_path / "expected", "int32", [*SHORT, *WIDE, [[255]]])
    assert read_pair(tmp_path / "all") == read_pair(expected)
    report = {"prefix": "all", "documents": 8, "tokens": 70_010, "dtype": "int32", "files": 3}
    assert json.loads(result.stdout) == report

    baton("data", "merge", "small", "in-a", "--out", "all", "--overwrite", cwd=tmp_path)
    expected = write_pair(tmp_path / "expected", "uint16", [[[255]], *SHORT])
    assert read_pair(tmp_path / "all") == read_pair(expected)


@needs_megatron_files
@pytest.mark.parametrize("name", ["uint16", "int32_sentences"])
def test_merging_rewrites_megatrons_own_files_to_the_byte(tmp_path, name):
    baton("data", "merge", MEGATRON / name, "--out", tmp_path / "copy")
    assert read_pair(tmp_path / "copy") == read_pair(MEGATRON / name)
    lines = (MEGATRON / f"{name}.jsonl").read_text().splitlines()
    assert read_documents(tmp_path / "copy")[1] == [json.loads(line) for line in lines]


def test_merging_refuses_what_would_spoil_the_data(tmp_path):
    write_pair(tmp_path / "a", "uint16", SHORT)
    write_pair(tmp_path / "negative", "int16", [[[1]], [[2, -3]]])
    write_pair(tmp_path / "cut", "int32", WIDE)
    os.truncate(tmp_path / "cut.bin", 8)
    (tmp_path / "text.txt").write_text("words")
    before = sorted(os.listdir(tmp_path))

    for arguments, message in [
        ("a negative --out new", "negative.bin: document 1 (counted from 0) holds token id -3"),
        ("a cut --out new", "cut.bin is cut short"),
        ("a text.txt --out new", "text.txt is not a .bin and .idx pair"),
        ("a absent --out new", "cannot find absent"),
        ("a --out cut", "cut.bin exists"),
        ("a a --out ./a --overwrite", "a is both an input and the output"),
    ]:
        assert message in baton("data", "merge", *arguments.split(), cwd=tmp_path, status=2).stderr
    assert sorted(os.listdir(tmp_path)) == before


def test_verify_names_the_file_document_and_id(tmp_path):
    write_pair(tmp_path / "a", "int32", [*SHORT, *WIDE])

    def verify(*options, status):
        return baton("data", "verify", "a", *options, cwd=tmp_path, status=status)

    assert verify(status=0).stdout == "a: ok, 7 documents and 70009 tokens, with ids up to 70001\n"
    verify("--vocab-size", 70_002, status=0)
    result = verify("--vocab-size", 70_000, "--json", status=1)
    assert "a.bin: document 5 (counted from 0) holds token id 70000, outside" in result.stderr
    (report,) = json.loads(result.stdout)["files"]
    assert (report["stray_ids"], report["first_stray"]) == (2, {"document": 5, "id": 70_000})
    assert "65535, outside the vocabulary of 257" in verify("--tokenizer", "bytes", status=1).stderr


def test_verify_reads_the_whole_index_of_every_pair(tmp_path):
    for name in "abcd":
        write_pair(tmp_path / name, "uint16", [[[1, 2]]] * 1000)
    with (tmp_path / "a.idx").open("r+b") as index:
        index.seek(34 + 4 * 500)
        index.write(struct.pack("<i", 3))
    (tmp_path / "b.idx").unlink()
    os.truncate(tmp_path / "c.bin", 8000)

    report = baton_json("data", "verify", "*", cwd=tmp_path, status=1)
    errors = [file["error"] for file in report["files"]]
    assert "a.idx is damaged: sequence 501" in errors[0]
    assert "b.idx is missing" in errors[1]
    assert "they are not a pair" in errors[2]
    assert (report["ok"], errors[3]) == (False, None)
