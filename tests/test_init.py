"""`baton init`: what it writes must be valid, train, and export."""

import json
import re

import pytest
from harness import baton, baton_json, make_text, train
from tiny_models import load, save_model

QUICK = ["--steps", 2, "--batch-size", 2]


def write_corpus(path, documents=60, key="text"):
    path.parent.mkdir(exist_ok=True)
    lines = [json.dumps({key: make_text(20, seed)}) for seed in range(documents)]
    path.write_text("\n".join(lines))


def init(folder, *arguments):
    """Runs it in `folder`, and returns the job file and the job that `validate` reads there."""
    report = baton_json("init", *arguments, cwd=folder)
    check = baton_json("validate", report["path"])
    assert check["job"] == report["job"]
    assert [problem for problem in check["problems"] if problem["severity"] != "note"] == []
    return folder / report["path"], check["job"]


@pytest.mark.parametrize(
    ("model", "flags", "family"),
    [
        (None, [], "mixtral"),
        (None, ["--architecture", "t5"], "switch_transformers"),
        ("deepseek", [], "deepseek_v3"),
        ("qwen3", ["--upcycle", "--experts", 4], "qwen3_moe"),
        ("t5", ["--upcycle"], "switch_transformers"),
    ],
)
def test_the_job_trains_and_exports(tmp_path, model, flags, family):
    write_corpus(tmp_path / "corpus.jsonl")
    if model:
        flags = [save_model(model, tmp_path / "base").name, *flags]
    job, _ = init(tmp_path, *flags, "--data", "corpus.jsonl", *QUICK)
    last = train(job)[-1]
    assert last["validation_loss"] > 0
    assert last["test_loss"] > 0
    baton("export", job, "--out", tmp_path / "export")
    assert load(tmp_path / "export").config.model_type == family


def test_a_checkpoint_is_upcycled_without_being_resumed(tmp_path):
    write_corpus(tmp_path / "corpus.jsonl")
    dense, _ = init(tmp_path, "--data", "corpus.jsonl", "--experts", 0, *QUICK)
    train(dense)
    _, job = init(tmp_path, "job", "--upcycle", "--data", "corpus.jsonl", "--out", "job.yml")
    assert job["model"]["init_from"] == str(tmp_path / "job")
    assert job["checkpoint"]["directory"] == str(tmp_path / "job-2")
    _, job = init(tmp_path, "job", "--step", 1, "--data", "corpus.jsonl", "--out", "first.yaml")
    assert job["model"]["init_from"].endswith("step-00000001")


def test_odd_paths_survive_and_move_with_the_folder(tmp_path):
    (project := tmp_path / "project").mkdir()
    names = ['~/a: #1 "é" \\ [x].jsonl', "null/it's 東京.jsonl"]
    for name, documents in zip(names, (40, 120), strict=True):
        write_corpus(project / name, documents, key="no: yes")
    flags = ["--data", *names, "--text-key", "no: yes"]
    init(project, *flags, "--out", "sub folder/my job.yaml")
    file, job = init(project, *flags, "--out", "é.yaml")
    first, second = job["data"]["sources"]
    assert [first["path"], second["path"]] == [str(project / name) for name in names]
    assert second["weight"] / first["weight"] == pytest.approx(3, rel=0.05)
    moved = project.rename(tmp_path / "moved")
    baton("validate", moved / file.name)
    baton("validate", moved / "sub folder/my job.yaml")


@pytest.mark.parametrize("architecture", ["gpt", "t5"])
def test_the_optional_lines_are_valid_too(tmp_path, architecture):
    baton("init", "--architecture", architecture, cwd=tmp_path)
    write_corpus(tmp_path / "corpus.jsonl", documents=400)
    text, count = re.subn(r"(?m)^( *)# ([a-z_]+: )", r"\1\2", (tmp_path / "job.yaml").read_text())
    assert count > 5
    (tmp_path / "job.yaml").write_text(text)
    baton("validate", tmp_path / "job.yaml")


def test_little_data_is_not_split(tmp_path):
    write_corpus(tmp_path / "corpus.jsonl", documents=2)
    _, job = init(tmp_path, "--data", "corpus.jsonl")
    assert job["data"]["split"] == [100, 0, 0]


def test_both_files_of_a_pair_are_one_source_whose_vocabulary_must_be_given(tmp_path):
    write_corpus(tmp_path / "corpus.jsonl")
    flags = ["--tokenizer", "bytes", "--end-of-document", 299, "--out", "ids"]
    baton("data", "tokenize", "corpus.jsonl", *flags, cwd=tmp_path)
    flags = ["--data", "ids.bin", "ids.idx"]
    assert "--vocab-size" in baton("init", *flags, status=2, cwd=tmp_path).stderr
    _, job = init(tmp_path, *flags, "--vocab-size", 300)
    assert len(job["data"]["sources"]) == 1


def test_a_refusal_writes_nothing(tmp_path):
    save_model("mixtral", tmp_path / "base")
    (tmp_path / "mine.yaml").write_text("mine")
    (tmp_path / "bad.jsonl").write_text('{"text": "a"}\n{"text"\n')
    for arguments, message in [
        (["--out", "mine.yaml"], "mine.yaml exists"),
        (["--data", "absent.txt"], "absent.txt"),
        (["--data", "bad.jsonl"], "bad.jsonl:2"),
        (["--out", "new/"], "--out must name a file"),
        (["base/config.json"], "name the model's folder"),
        (["--data", "a\tb.txt"], "has a control character"),
        (["absent"], "absent does not exist"),
        (["base", "--upcycle"], "needs a dense model"),
        (["base", "--experts", 4], "--experts needs --upcycle"),
    ]:
        assert message in baton("init", *arguments, status=2, cwd=tmp_path).stderr
    assert (tmp_path / "mine.yaml").read_text() == "mine"
    assert not (tmp_path / "job.yaml").exists()
