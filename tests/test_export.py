"""`baton export`: transformers loads the folder, and computes Baton's validation loss."""

import json
import shutil
import signal

import pytest
import tokenizers
import torch
import transformers
from checkpoint_files import read_tensors
from file_faults import FileFaults
from harness import NO_EXPERTS, baton, baton_json, make_text, merged, train, write_job
from safetensors.torch import load_file
from tiny_models import job_from, load, loss_of, samples, save_model

VALIDATED = {"data": {"split": [9, 1]}, "training": {"steps": 3, "eval_samples": 8}}
NO_CHANGE = {"training": {"steps": 1}, "optimizer": {"learning_rate": 0}}
LATENT = {
    "num_kv_heads": None,
    "head_dim": 12,
    "latent_attention": {"kv_rank": 8},
    "moe": {"score": "sigmoid"},
}
T5 = {"architecture": "t5", "num_kv_heads": None, "ffn_hidden_size": 24}


def export(path, out, *flags):
    return baton_json("export", path, "--out", out, *flags)


def read_json(path):
    return json.loads(path.read_text())


def stored(folder):
    return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}


def assert_same_loss(folder, job, metrics):
    loss = loss_of(load(folder), samples(job, "--split", "validation")).item()
    assert loss == pytest.approx(metrics[-1]["validation_loss"], rel=0, abs=1e-4)


# Each vocabulary is odd, so tensor ranks hold unequal parts of it.
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("mixtral", {"tensor": 2, "expert": 2}),
        ("qwen3-moe", {"data": 2, "expert": 2, "zero_stage": 3}),
        ("deepseek", {"tensor": 2, "pipeline": 2, "expert": 2}),
        ("switch", {"tensor": 2, "pipeline": 2, "expert": 2}),
        ("llama", {"pipeline": 2}),
        ("qwen3", {"tensor": 2}),
        ("t5-gated", {"tensor": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_a_model_trained_on_a_sharded_layout_goes_back(tmp_path, name, layout):
    source = save_model(name, tmp_path / "source")
    changes = {"model": {"moe": {"bias_update_rate": 0.01}}} if name == "deepseek" else {}
    job = job_from(tmp_path, source, parallelism=layout, **VALIDATED, **changes)
    metrics = train(job)
    out = tmp_path / "out"
    export(tmp_path / "tiny", out)
    assert_same_loss(out, job, metrics)

    for file in ("config.json", "generation_config.json"):
        assert read_json(out / file) == read_json(source / file)
    index = "model.safetensors.index.json"
    assert read_json(out / index)["weight_map"] == read_json(source / index)["weight_map"]
    before, after = stored(source), stored(out)
    assert {k: v.shape for k, v in after.items()} == {k: v.shape for k, v in before.items()}
    assert not any(torch.equal(before[key], after[key]) for key in before)


@pytest.mark.parametrize(
    ("model_type", "model"),
    [
        ("mixtral", {"rope_scaling": {"type": "yarn", "factor": 2, "original_length": 8}}),
        ("qwen3_moe", {"qk_norm": True, "moe": {"layer_interval": 2, "renormalize": False}}),
        ("deepseek_v3", LATENT),
        ("llama", {"tie_embeddings": True, "moe": NO_EXPERTS}),
        ("t5", {**T5, "activation": "gelu", "scale_output": True, "moe": NO_EXPERTS}),
        (
            "switch_transformers",
            {**T5, "moe": {"top_k": 1, "renormalize": False, "experts_by_layer": [0, 0, 0, 4]}},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_from_scratch_goes_to_the_family_that_expresses_it(tmp_path, model_type, model):
    job = write_job(tmp_path, model={**model, "init_std": 0.15}, **VALIDATED)
    metrics = train(job)
    out = tmp_path / "out"
    assert export(job, out)["model_type"] == model_type
    assert_same_loss(out, job, metrics)

    text = "Déjà vu,\t東京 🙂\n"
    tokenizer = transformers.AutoTokenizer.from_pretrained(out)
    assert tokenizer(text).input_ids == list(text.encode())
    assert tokenizer.decode(list(text.encode())) == text
    assert tokenizer.eos_token_id == read_json(out / "generation_config.json")["eos_token_id"]


def test_prediction_modules_go_out_and_come_back(tmp_path):
    moe = {"num_groups": 2, "top_groups": 1, "num_shared_experts": 1, "bias_update_rate": 0.01}
    model = merged(LATENT, {"moe": {**moe, "dense_layers": 1}, "mtp": {"depth": 1}})
    job = write_job(tmp_path, model=model, **VALIDATED)
    metrics = train(job)
    out = tmp_path / "out"
    export(job, out, "--max-shard-size", "40 KiB")
    assert_same_loss(out, job, metrics)
    assert "model.layers.2.shared_head.head.weight" in stored(out)

    train(job_from(tmp_path / "again", out, data={"tokenizer": "bytes"}, **NO_CHANGE))
    torch.testing.assert_close(
        read_tensors(tmp_path / "again" / "tiny", "weight"),
        read_tensors(tmp_path / "tiny", "weight"),
        rtol=0,
        atol=0,
    )

    export(job, tmp_path / "bare", "--without-mtp", "--dtype", "BF16")
    bare = stored(tmp_path / "bare")
    assert not any(".layers.2." in key for key in bare)
    assert [k for k, v in bare.items() if v.dtype != torch.bfloat16] == [
        "model.layers.1.mlp.gate.e_score_correction_bias"
    ]


def test_a_model_that_no_family_expresses_is_refused(tmp_path):
    moe = {"score": "sigmoid", "residual": True, "experts_by_layer": [2, 4]}
    train(write_job(tmp_path, model={"moe": moe, "mtp": {"depth": 1}}, **NO_CHANGE))
    errors = baton("export", tmp_path / "tiny", "--out", tmp_path / "out", status=2).stderr
    assert "The nearest is mixtral" in errors
    for key in ("moe.score", "moe.residual", "moe.experts_by_layer", "mtp.depth"):
        assert f"model.{key}: " in errors
    assert not list(tmp_path.glob("out*"))


def save_word_pieces(folder):
    """A tokenizer like BERT's, which has no sentinels."""
    words = ["[PAD]", "[UNK]", "[SEP]", *sorted(set(make_text().split()))]
    model = tokenizers.models.WordPiece({w: i for i, w in enumerate(words)}, unk_token="[UNK]")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(words[:3])
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return words


def test_appended_sentinels_join_the_tokenizer(tmp_path):
    words = save_word_pieces(tmp_path / "pieces")
    model = {**T5, "moe": NO_EXPERTS}
    job = write_job(tmp_path, model=model, data={"tokenizer": "pieces"}, **NO_CHANGE)
    train(job)
    export(job, tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert len(tokenizer) == read_json(tmp_path / "out" / "config.json")["vocab_size"]
    batch = samples(job, "--step", 1)
    target = [token for token in batch["targets"][0].tolist() if token >= 0]
    text = tokenizer.decode(target)
    assert text.startswith("<extra_id_0> ")
    assert tokenizer(text).input_ids == target
    assert tokenizer.eos_token_id == target[-1] == words.index("[SEP]")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A folder with a Mixtral `source`, its job `first`, and `second`, which starts from that."""
    root = tmp_path_factory.mktemp("tuned")
    source = save_model("mixtral", root / "source", num_hidden_layers=4)
    save_word_pieces(source)
    (source / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    (source / "chat_template.jinja").write_text("{{ messages[0].content }} [SEP]")
    (source / "LICENSE").write_text("Use it.")
    train(job_from(root / "first", source, **NO_CHANGE))
    changes = {
        "model": {"moe": {"aux_loss_coeff": 0.03}},
        "training": {"steps": 2},
        "precision": {"dtype": "bf16"},
        "checkpoint": {"interval": 1},
    }
    train(job_from(root / "second", root / "first" / "tiny", **changes))
    return root


CARRIED = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "LICENSE"]


def test_the_sources_files_are_carried_through_checkpoints(tmp_path, tuned):
    out = tmp_path / "a b" / "é"
    report = export(tuned / "second" / "tiny", out)
    assert (report["step"], report["dtype"], report["warnings"]) == (2, "bf16", [])
    assert sorted(report["files"]) == sorted(file.name for file in out.iterdir())
    for name in [*CARRIED, "generation_config.json"]:
        assert (out / name).read_bytes() == (tuned / "source" / name).read_bytes()
    # Four layers, and two experts a token.
    changes = {"dtype": "bfloat16", "router_aux_loss_coef": 0.06}
    assert read_json(out / "config.json") == read_json(tuned / "source" / "config.json") | changes


def test_a_tokenizer_that_differs_only_in_its_settings_is_the_jobs(tmp_path, tuned):
    words = save_word_pieces(tmp_path / "chat")
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": words[5]}
    (tmp_path / "chat" / "tokenizer_config.json").write_text(json.dumps(settings), "utf-8-sig")
    (tmp_path / "chat" / "chat_template.jinja").write_text("Chat.")
    job = job_from(tmp_path, tuned / "source", data={"tokenizer": "chat"}, **NO_CHANGE)
    train(job)
    export(job, tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (tokenizer.chat_template, tokenizer.eos_token_id) == ("Chat.", 5)
    assert read_json(tmp_path / "out" / "generation_config.json")["eos_token_id"] == 5


def test_a_jobs_own_end_of_document_ends_generation(tmp_path, tuned):
    data = {"special_tokens": {"end_of_document": 7}}
    job = job_from(tmp_path, tuned / "source", data=data, **NO_CHANGE)
    train(job)
    export(job, tmp_path / "out")
    assert read_json(tmp_path / "out" / "generation_config.json")["eos_token_id"] == 7


def test_a_job_inherits_the_tokenizer_unless_it_began_on_bytes(tmp_path, tuned):
    def tokenizer_of(job):
        return baton_json("validate", job)["job"]["data"]["tokenizer"]

    checkpoints = tuned / "first" / "tiny"
    assert tokenizer_of(job_from(tmp_path, checkpoints)) == str(tuned / "source")
    train(job_from(tmp_path, checkpoints, data={"tokenizer": "bytes"}, **NO_CHANGE))
    assert tokenizer_of(job_from(tmp_path, checkpoints)) == "bytes"


def test_a_source_that_has_moved(tmp_path, tuned):
    checkpoints = tuned / "second" / "tiny"
    shutil.move(tuned / "source", tmp_path / "moved")
    try:
        lost = export(checkpoints, tmp_path / "lost")
        found = export(checkpoints, tmp_path / "found", "--source", tmp_path / "moved")
    finally:
        shutil.move(tmp_path / "moved", tuned / "source")
    assert "--source" in lost["warnings"][0]
    load(tmp_path / "lost")
    assert not found["warnings"]
    assert set(CARRIED) <= set(found["files"])

    other = save_model("llama", tmp_path / "other")
    refused = baton("export", checkpoints, "--out", tmp_path / "no", "--source", other, status=2)
    assert "holds another model" in refused.stderr


def test_the_step_the_dtype_and_the_shards_can_be_chosen(tmp_path, tuned):
    checkpoints = tuned / "second" / "tiny"
    export(checkpoints, tmp_path / "fp32", "--dtype", "fp32", "--max-shard-size", "1GB")
    exact = load_file(tmp_path / "fp32" / "model.safetensors")
    assert torch.equal(exact["lm_head.weight"], read_tensors(checkpoints, "weight")["output"])
    for name, dtype in {"bf16": torch.bfloat16, "fp16": torch.float16}.items():
        export(checkpoints, tmp_path / name, "--dtype", name, "--max-shard-size", "30KB")
        rounded = {key: value.to(dtype) for key, value in exact.items()}
        torch.testing.assert_close(stored(tmp_path / name), rounded, rtol=0, atol=0)
        for shard in (tmp_path / name).glob("*.safetensors"):
            assert sum(tensor.nbytes for tensor in load_file(shard).values()) <= 30_000

    (tmp_path / "empty").mkdir()
    assert export(checkpoints, tmp_path / "empty", "--step", 1, "--dtype", "fp32")["step"] == 1
    assert not torch.equal(stored(tmp_path / "empty")["lm_head.weight"], exact["lm_head.weight"])
    for flags, error in {
        ("--out", tmp_path / "empty"): "is not empty",
        ("--out", tmp_path / "no", "--step", 7): "its steps are 1, 2",
        ("--out", tmp_path / "no", "--dtype", "int8"): "give fp32, bf16 or fp16",
        ("--out", tmp_path / "no", "--max-shard-size", "5"): "with its unit",
    }.items():
        assert error in baton("export", checkpoints, *flags, status=2).stderr


def test_an_interrupted_export_leaves_no_model(tmp_path, tuned, spawn):
    faults = FileFaults(tmp_path)
    out = tmp_path / "exports" / "out"
    command = ("export", tuned / "second" / "tiny", "--out", out)
    second_shard = "*/model-00002-of-*"
    with faults.fail("write", second_shard):
        assert "No space left" in baton(*command, status=1, env=faults.environment()).stderr
    assert not list(out.parent.iterdir())

    with faults.block("write", second_shard) as stalled:
        process = spawn("baton", *command, env=faults.environment())
        stalled.wait()
        assert "another export is writing" in baton(*command, status=2).stderr
        process.send_signal(signal.SIGTERM)
        # So that the export is still writing when the signal is seen.
        slow = faults.slow("write", "*/model-*", 0.5)
    assert process.wait() == 1
    slow.lift()
    assert not list(out.parent.iterdir())

    with faults.kill("write", second_shard):
        baton(*command, status=-signal.SIGKILL, env=faults.environment())
    assert not list(out.parent.rglob("config.json"))
    baton(*command)
    assert list(out.parent.iterdir()) == [out]
    load(out)
