"""What a job makes of its data: blends, held-out sets, T5's samples, `data stats` and `show`."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from harness import baton, baton_json, train, write_job
from hub import download
from token_files import MEGATRON, needs_megatron_files, write_pair

T5 = {"architecture": "t5", "num_kv_heads": None}
FROZEN = {"learning_rate": 0}


def show(job, *flags):
    return baton_json("data", "show", job, *flags)["samples"]


def write_documents(prefix, documents, dtype="uint16"):
    return write_pair(prefix, dtype, [[document] for document in documents])


def random_documents(count, low=0, high=256):
    generator = random.Random(low)
    return [[generator.randrange(low, high) for _ in range(20)] for _ in range(count)]


@needs_megatron_files
@pytest.mark.parametrize("name", ["uint16", "int32_sentences"])
def test_files_from_megatron_read_exactly(tmp_path, name):
    prefix = MEGATRON / name
    documents = [json.loads(line) for line in Path(f"{prefix}.jsonl").read_text().splitlines()]
    for number, document in enumerate(documents):
        assert baton_json("data", "show", prefix, "--document", number)["tokens"] == document
    stats = baton_json("data", "stats", prefix)
    assert stats["documents"] == len(documents)
    assert stats["shortest_document"] == min(map(len, documents))

    tokens = [token for document in documents for token in document]
    owners = [number for number, document in enumerate(documents) for _ in document]
    data = {"sources": [{"path": str(prefix)}], "shuffle": False, "mask_documents": True}
    job = write_job(tmp_path, model={"vocab_size": 150_000}, data=data)
    for i, sample in enumerate(show(job)[: (len(tokens) - 1) // 16]):
        assert sample["tokens"] == tokens[16 * i : 16 * i + 16]
        assert sample["targets"] == tokens[16 * i + 1 : 16 * i + 17]
        assert sample["documents"] == owners[16 * i : 16 * i + 16]


def test_stats_and_show_describe_a_source(tmp_path):
    prefix = write_documents(tmp_path / "t", [[104, 105, 256], [], [7] * 9, [70_000] * 8], "int32")
    stats = baton_json("data", "stats", prefix)
    assert (stats["tokens"], stats["mean_document"], stats["longest_document"]) == (20, 5, 9)
    assert [tuple(row.values()) for row in stats["document_lengths"]] == [
        (0, 0, 1),
        (2, 3, 1),
        (8, 15, 2),
    ]
    assert "20 tokens in 4 documents" in baton("data", "stats", prefix).stdout
    assert baton("data", "show", prefix, "--tokenizer", "bytes").stdout == "hi<end>\n"
    assert baton("data", "show", prefix, "--document", 3).stdout.split() == ["70000"] * 8
    assert "no document 4" in baton("data", "show", prefix, "--document", 4, status=2).stderr
    assert "only a job file" in baton("data", "show", prefix, "--step", 1, status=2).stderr

    job = write_job(tmp_path, model={"vocab_size": 50_257}, data={"sources": [{"path": "t"}]})
    assert "needs a source" in baton("data", "show", job, "--document", 0, status=2).stderr
    refusal = baton("run", job, status=2).stderr
    assert "t.bin: document 3 (counted from 0) holds token id 70000" in refusal


def test_a_blend_gives_each_source_the_epochs_that_it_shows(tmp_path):
    sources = []
    for number in range(12):
        write_documents(tmp_path / f"s{number}", random_documents(number + 1, number, number + 1))
        sources.append({"path": f"s{number}", "name": f"n{number}", "weight": 1 + number % 3})
    job = write_job(tmp_path, data={"sources": sources}, training={"global_batch_size": 16})
    samples = [sample for step in range(1, 7) for sample in show(job, "--step", step)]
    assert all(sample["source"] == f"n{sample['tokens'][0]}" for sample in samples)
    drawn = Counter(sample["tokens"][0] for sample in samples)

    shown = baton_json("data", "stats", job)["sources"]
    assert shown == baton_json("validate", job)["sources"]
    for number, source in enumerate(shown):
        assert drawn[number] == pytest.approx(96 * sources[number]["weight"] / 24, abs=2)
        assert source["epochs"] == drawn[number] / ((20 * (number + 1) - 1) // 16)
    summary = baton("validate", job).stdout
    assert f"{drawn[0]} epochs" in summary
    assert "and 2 other sources" in summary
    assert "ends at step 6" in baton("data", "show", job, "--step", 7, status=2).stderr


def test_show_and_stats_go_on_from_the_checkpoint(tmp_path):
    job = write_job(tmp_path, training={"steps": 2})
    second = show(job, "--step", 2)
    train(job)
    job = write_job(tmp_path, training={"steps": 3, "global_batch_size": 2})
    assert show(job, "--step", 2) == second
    assert [sample["position"] for sample in show(job, "--step", 3)] == [16, 17]
    assert baton_json("data", "stats", job)["sources"][0]["samples_drawn"] == 18
    train(job)
    assert "batch size has changed" in baton("data", "show", job, status=2).stderr


def test_each_held_out_set_is_evaluated_on_its_own_samples(tmp_path):
    """The weights stay as they are, so equal text gives equal losses."""
    folder = tmp_path / "data"
    folder.mkdir()
    parts = {
        "first": random_documents(7),
        "middle": random_documents(3, 10, 12),
        "last": random_documents(9, 100, 103),
    }
    write_documents(folder / "all", [document for part in parts.values() for document in part])
    for name, part in parts.items():
        write_documents(folder / name, part)
    files = sorted(folder.iterdir())

    def run(*names):
        data = {
            "sources": [{"path": "data/all"}],
            "split": [7, 3, 9],
            "validation_sources": [{"path": f"data/{name}"} for name in names],
        }
        training = {"steps": 2, "eval_interval": 1}
        layout = {"data": 2}
        return write_job(
            tmp_path, data=data, training=training, optimizer=FROZEN, parallelism=layout
        )

    early, final = train(run("first", "middle"))
    assert "test_loss" not in early
    assert early["validation_losses"] == {
        "first": pytest.approx(early["lm_loss"], rel=1e-5),
        "middle": pytest.approx(early["validation_loss"], rel=1e-5),
    }
    assert abs(final["test_loss"] - final["validation_loss"]) > 1e-3
    assert sorted(folder.iterdir()) == files

    # The job has ended, but it owes an evaluation on its new source.
    ended = baton_json("run", run("last"))
    assert ended["validation"]["sources"] == {"last": pytest.approx(final["test_loss"], rel=1e-5)}
    assert ended["validation"]["test_loss"] == final["test_loss"]
    assert (
        show(run("last"), "--split", "test")[3]["tokens"]
        == (show(run("last"), "--split", "last")[3]["tokens"])
    )


def test_t5_trains_on_the_same_spans_in_another_layout_and_after_a_resume(tmp_path):
    data = {"sequence_length": 32, "span_corruption": {"short_sequence_probability": 0.3}}
    settings = {"model": T5, "data": data, "optimizer": {"decay": "constant"}}
    unbroken = train(write_job(tmp_path / "a", training={"steps": 3}, **settings))
    train(write_job(tmp_path / "b", training={"steps": 1}, **settings))
    job = write_job(tmp_path / "b", training={"steps": 3}, parallelism={"data": 2}, **settings)
    for step, expected in zip(train(job), unbroken, strict=True):
        assert step["lm_loss"] == pytest.approx(expected["lm_loss"], rel=1e-5)
        assert step["encoder_aux_loss"] + step["decoder_aux_loss"] == pytest.approx(
            step["aux_loss"]
        )
        # 34 tokens of text, of which 5 are masked in 2 spans: 32 and 8.
        assert step["tokens_per_second"] * step["step_seconds"] == pytest.approx(8 * 40)


@pytest.mark.parametrize(
    ("name", "first_sentinel", "end"),
    [("google-t5/t5-small", 32_099, "</s>"), ("google-bert/bert-base-uncased", 30_621, "[SEP]")],
)
def test_t5_samples_rebuild_the_text_of_a_real_tokenizer(tmp_path, name, first_sentinel, end):
    from tokenizers import Tokenizer

    folder = download(name)
    data = {"tokenizer": str(folder), "sequence_length": 64, "shuffle": False}
    job = write_job(tmp_path, model=T5, data=data)
    assert baton_json("validate", job)["job"]["model"]["vocab_size"] == first_sentinel + 1
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    text = tokenizer.encode((tmp_path / "corpus.txt").read_text(), add_special_tokens=False).ids

    rebuilt = []
    for sample in show(job):
        *inputs, input_end = (token for token in sample["encoder_tokens"] if token >= 0)
        *targets, target_end = (token for token in sample["targets"] if token >= 0)
        assert input_end == target_end == tokenizer.token_to_id(end)
        assert sample["tokens"][: len(targets) + 1] == [0, *targets]
        spans = {}
        for token in targets:
            if token == first_sentinel - len(spans):
                spans[token] = span = []
            else:
                span.append(token)
        assert len(spans) == 3
        rebuilt += [token for piece in inputs for token in spans.get(piece, [piece])]
    assert len(rebuilt) > 8 * 64
    assert rebuilt == text[: len(rebuilt)]
    assert "target  <extra_id_0>" in baton("data", "show", job, "--limit", 1).stdout
