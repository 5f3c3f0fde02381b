"""Every layout gives the gradients of one process, as `baton verify` reports from real ranks."""

import functools
import itertools
import json
import os
import signal

import pytest
from harness import (
    ROOT,
    TINY_JOB,
    baton,
    baton_json,
    children,
    is_running,
    merged,
    train,
    wait_until,
    write_job,
)

SCHEDULES = {
    "none": {},
    "1f1b": {"pipeline": 2, "schedule": "1f1b"},
    "interleaved": {"pipeline": 2, "schedule": "interleaved"},
    "zero_bubble": {"pipeline": 2, "schedule": "zero_bubble"},
    "dualpipev": {"pipeline": 2, "schedule": "dualpipev"},
    "dw_detach": {"pipeline": 2, "schedule": "dualpipev", "dw_detach": True},
}

OPTIONS = {
    "data": [1, 2],
    "tensor": [1, 2],
    "expert": [1, 2, 4],
    "schedule": list(SCHEDULES),
    "uneven": [False, True],
    "zero": [0, 1, 2, 3],
    "recompute": ["none", "experts", "layers"],
    "mtp": [0, 1, 2],
    "tied": [False, True],
    "qk_norm": [False, True],
    "norm": ["l2", "inf"],
    "count_zeros": [False, True],
}

# The byte vocabulary, 257, is odd. Larger weights lift the gradients well above the bound's floor.
BASE = {
    "model": {
        "num_layers": 4,
        "init_std": 0.1,
        "moe": {"aux_loss_coeff": 0.05, "z_loss_coeff": 0.01},
    },
    "data": {"split": [90, 10]},
    "training": {"global_batch_size": 16, "micro_batch_size": 2, "eval_samples": 11},
}


def broken_rules(case):
    pipelined = case["schedule"] != "none"
    return (
        (case["data"] * case["tensor"] % case["expert"] != 0)
        + (case["uneven"] and not pipelined)
        + (case["zero"] >= 2 and pipelined)
    )


def ranks(case):
    return case["data"] * case["tensor"] * SCHEDULES[case["schedule"]].get("pipeline", 1)


def pairs(case):
    return set(itertools.combinations(case.items(), 2))


def every_case():
    return (
        dict(zip(OPTIONS, values, strict=True)) for values in itertools.product(*OPTIONS.values())
    )


ALL_PAIRS = [
    ((first, a), (second, b))
    for first, second in itertools.combinations(OPTIONS, 2)
    for a in OPTIONS[first]
    for b in OPTIONS[second]
]


@functools.cache
def covering_cases():
    """Greedily takes the accepted case with the most new pairs, and then with the fewest ranks."""
    bit = {pair: 1 << index for index, pair in enumerate(ALL_PAIRS)}
    accepted = sorted((case for case in every_case() if not broken_rules(case)), key=ranks)
    masks = [sum(map(bit.get, pairs(case))) for case in accepted]
    chosen = []
    while any(masks):
        best = max(masks, key=int.bit_count)
        chosen.append(accepted[masks.index(best)])
        masks = [mask & ~best for mask in masks]
    return chosen


def job_of(case):
    layout = {key: case[key] for key in ("data", "tensor", "expert")}
    layout |= SCHEDULES[case["schedule"]] | {"zero_stage": case["zero"]}
    if case["uneven"]:
        two_chunks = layout.get("schedule") in ("interleaved", "dualpipev")
        layout["stage_layers"] = [1, 0, 2, 1] if two_chunks else [3, 1]
    if case["zero"] < 2 and case["recompute"] != "experts":
        layout["bucket_size"] = 2000
    return merged(
        BASE,
        {
            "model": {
                "mtp": {"depth": case["mtp"]},
                "tie_embeddings": case["tied"],
                "qk_norm": case["qk_norm"],
            },
            "training": {"recompute": case["recompute"]},
            "optimizer": {
                "grad_norm_type": case["norm"],
                "count_zero_gradients": case["count_zeros"],
            },
            "parallelism": layout,
        },
    )


def name_of(case):
    words = (key if value is True else f"{key}={value}" for key, value in case.items() if value)
    return "-".join(words)


def verify(job, *flags):
    """Returns the report of a job that matches one process."""
    result = baton("verify", job, "--json", *flags, status=None)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert report.get("parameters"), result.stderr
    assert report["layers_routed_differently"] == []
    for entry in report["parameters"]:
        assert entry["max_difference"] <= 1e-5 * entry["max_reference"] + 1e-7, entry
        # Two gradients that are both missing would match too.
        assert entry["max_reference"] > 1e-7, entry
    for name, entry in report["metrics"].items():
        assert entry["layout"] == pytest.approx(entry["reference"], rel=1e-5), name
        assert entry["reference"] > 0, name
    assert report["matches"]
    assert result.returncode == 0
    return report


@pytest.mark.parametrize("case", covering_cases(), ids=name_of)
def test_a_layout_matches_one_process(tmp_path, case):
    report = verify(write_job(tmp_path, **job_of(case)))
    assert report["world_size"] == ranks(case)
    assert "validation_loss" in report["metrics"]
    assert ("mtp_loss" in report["metrics"]) == (case["mtp"] > 0)
    if case["count_zeros"]:
        assert report["zero_gradients"]["layout"] == report["zero_gradients"]["reference"]


def test_every_pair_is_covered_or_refused(tmp_path):
    cases = covering_cases()
    assert len(cases) <= 35
    assert max(map(ranks, cases)) == 8
    left_out = set(ALL_PAIRS).difference(*map(pairs, cases))
    assert len(left_out) == 15
    everything = sorted(every_case(), key=broken_rules)
    for pair in left_out:
        # The pair is refused even beside the values that suit it best.
        case = next(case for case in everything if all(case[key] == value for key, value in pair))
        result = baton("validate", write_job(tmp_path, **job_of(case)), "--json", status=2)
        errors = [p for p in json.loads(result.stdout)["problems"] if p["severity"] == "error"]
        assert len(errors) == 1, (pair, errors)
        assert errors[0]["key"].startswith("parallelism.")
        assert "; set `parallelism." in errors[0]["message"]


def test_data_tensor_pipeline_and_expert_parallelism_at_once(tmp_path):
    layout = {"data": 2, "tensor": 2, "pipeline": 2, "expert": 2, "schedule": "dualpipev"}
    model = {"tie_embeddings": True, "qk_norm": True, "mtp": {"depth": 1}}
    job = write_job(tmp_path, **merged(BASE, {"model": model, "parallelism": layout}))
    assert verify(job)["world_size"] == 8


def test_dualpipev_on_four_pipeline_ranks(tmp_path):
    changes = {
        "model": {"num_layers": 9, "tie_embeddings": True},
        "training": {"global_batch_size": 40},
        "parallelism": {
            "data": 2,
            "expert": 2,
            "pipeline": 4,
            "schedule": "dualpipev",
            "dw_detach": True,
        },
    }
    assert verify(write_job(tmp_path, **merged(BASE, changes)))["world_size"] == 8


DROPOUT = {"dropout": 0.1, "attention_dropout": 0.1, "activation_dropout": 0.1}

# Half of its samples are short, so the ranks' token counts differ on both sides.
T5 = {
    "model": {
        "architecture": "t5",
        "num_layers": 4,
        "num_decoder_layers": 3,
        "num_kv_heads": None,
        "ffn_hidden_size": 40,
        "moe": {"experts_by_layer": [0, 4, 0, 4, 4, 0, 4], "num_experts": None},
        **DROPOUT,
    },
    "data": {"span_corruption": {"mask_probability": 0.3, "short_sequence_probability": 0.5}},
}
TIED = {"tie_embeddings": True}
SWITCH = {"moe": {"gate": "switch", "top_k": None, "capacity_factor": 1}}

# A layout, changes to the model, and what is recomputed.
T5_CASES = {
    "1f1b": ({"pipeline": 3, "encoder_stages": 1}, TIED, "none"),
    "interleaved": (SCHEDULES["interleaved"] | {"encoder_stages": 3}, {}, "layers"),
    "zero_bubble": (SCHEDULES["zero_bubble"] | {"tensor": 2, "expert": 2}, SWITCH, "none"),
    "dualpipev": (SCHEDULES["dualpipev"] | {"data": 2, "expert": 2}, TIED, "experts"),
    "dw_detach": (
        SCHEDULES["dw_detach"] | {"stage_layers": [4, 2, 1, 0], "zero_stage": 0},
        {"attention_dropout": 0, "activation": "geglu"},
        "none",
    ),
    "zero2": ({"data": 2, "zero_stage": 2}, {}, "none"),
    "zero3": ({"data": 2, "tensor": 2, "expert": 4, "zero_stage": 3}, TIED, "layers"),
}


def write_case(folder, family, layout, model, recompute):
    changes = {"model": model, "parallelism": layout, "training": {"recompute": recompute}}
    job = write_job(folder)
    job.write_text(json.dumps(functools.reduce(merged, [TINY_JOB, BASE, family, changes])))
    return job


@pytest.mark.parametrize("case", T5_CASES)
def test_a_t5_layout_matches_one_process(tmp_path, case):
    report = verify(write_case(tmp_path, T5, *T5_CASES[case]))
    losses = {name: entry["layout"] for name, entry in report["metrics"].items()}
    parts = losses["encoder_aux_loss"] + losses["decoder_aux_loss"]
    assert parts == pytest.approx(losses["aux_loss"], rel=1e-5)
    assert "validation_loss" in losses


ROUTER_CASES = {
    "latent-sigmoid-groups-bias-shared": (
        SCHEDULES["dw_detach"] | {"tensor": 2, "expert": 2},
        {
            "num_kv_heads": None,
            "head_dim": 12,
            "latent_attention": {"query_rank": 16, "kv_rank": 8, "interleaved": True},
            "rope_scaling": {"type": "yarn", "factor": 4, "original_length": 8},
            "mtp": {"depth": 1},
            "moe": {
                "num_experts": 8,
                "dense_layers": 1,
                "num_shared_experts": 1,
                "score": "sigmoid",
                "num_groups": 4,
                "top_groups": 2,
                "bias_update_rate": 0.01,
                "balance_scope": "sequence",
            },
        },
        "none",
    ),
    "pr-moe-gshard-random-drops-dropout": (
        {"data": 2, "tensor": 2, "expert": 2},
        {
            "moe": {
                "num_experts": None,
                "experts_by_layer": [2, 0, 4, 8],
                "residual": True,
                "gate": "gshard",
                "capacity_factor": 0.75,
                "drop_policy": "random",
            },
            **DROPOUT,
        },
        "layers",
    ),
    "noisy-probability-drops": (
        {"tensor": 2, "expert": 2, "zero_stage": 3},
        {"activation": "gelu", "moe": {"gate": "noisy", "capacity_factor": 1, "jitter": 0.1}},
        "experts",
    ),
}


@pytest.mark.parametrize("case", ROUTER_CASES)
def test_a_layout_of_another_router_matches_one_process(tmp_path, case):
    verify(write_case(tmp_path, {}, *ROUTER_CASES[case]))


def test_verify_sets_aside_global_balancing_which_depends_on_the_layout(tmp_path):
    job = write_case(tmp_path, {}, {"data": 2}, {"moe": {"balance_scope": "global"}}, "none")
    assert "both runs use microbatch" in baton("verify", job).stderr


@pytest.mark.parametrize("example", ["t5", "deepseek-v3-size"])
def test_shrink_keeps_what_is_special_about_a_model(tmp_path, example):
    text = (ROOT / "examples" / f"{example}.yaml").read_text()
    job = tmp_path / "job.yaml"
    job.write_text(text.replace("parallelism: auto", "parallelism: {tensor: 2, expert: 2}"))
    names = " ".join(entry["name"] for entry in verify(job, "--shrink")["parameters"])
    special = ["cross_attention"] if example == "t5" else ["kv_down", "moe.shared", "mtp"]
    assert all(part in names for part in [*special, "mlp.down", "moe.router"])


def validation_losses(folder, **changes):
    # More samples than one step has, and not a whole number of microbatches.
    training = {"steps": 2, "eval_interval": 1, "eval_samples": 37}
    job = write_job(folder, **merged(BASE, {"training": training, **changes}))
    return [step["validation_loss"] for step in train(job)]


@pytest.fixture(scope="module")
def validation_losses_alone(tmp_path_factory):
    return validation_losses(tmp_path_factory.mktemp("alone"))


@pytest.mark.parametrize("schedule", list(SCHEDULES)[1:])
def test_validation_loss_after_training_equals_one_process(
    tmp_path, schedule, validation_losses_alone
):
    losses = validation_losses(tmp_path, parallelism=SCHEDULES[schedule])
    assert losses == pytest.approx(validation_losses_alone, rel=1e-5)
    assert losses[1] < losses[0]


def test_shrink_checks_the_layout_of_a_large_job(tmp_path):
    layout = {"tensor": 2, "pipeline": 2, "expert": 2, "schedule": "zero_bubble"}
    job = write_job(
        tmp_path,
        device="cuda",
        model={
            "num_layers": 61,
            "hidden_size": 7168,
            "num_attention_heads": 128,
            "num_kv_heads": 8,
            "vocab_size": 129280,
            "mtp": {"depth": 1},
            "moe": {"num_experts": 256, "top_k": 8, "expert_hidden_size": 2048},
        },
        data={"sources": [{"path": "/only/on/the/cluster"}], "sequence_length": 4096},
        training={"global_batch_size": 1024, "micro_batch_size": 4, "recompute": "experts"},
        parallelism=layout | {"stage_layers": [33, 28]},
    )
    report = verify(job, "--shrink")
    assert report["shrunk"]
    small = report["job"]
    assert small["parallelism"].items() >= (layout | {"stage_layers": [2, 1]}).items()
    assert small["training"]["recompute"] == "experts"
    assert small["model"]["mtp"]["depth"] == 1
    assert small["model"]["hidden_size"] == 32


def test_verify_starts_from_init_from_unless_it_shrinks(tmp_path):
    train(write_job(tmp_path, name="base", training={"steps": 20}))
    job = write_job(tmp_path, model={"init_from": "base"}, parallelism={"tensor": 2})
    assert verify(job)["metrics"]["lm_loss"]["layout"] < 5
    assert "instead of init_from, random weights" in baton("verify", job, "--shrink").stderr


def test_verify_leaves_the_jobs_own_files_alone(tmp_path):
    scratch, folder = tmp_path / "scratch", tmp_path / "job"
    scratch.mkdir()
    job = write_job(folder, trace={"step": 1})
    baton("run", job)

    def snapshot():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    before = snapshot()
    assert folder / "tiny-trace.json" in before
    result = baton("verify", job, env=os.environ | {"TMPDIR": str(scratch)})
    assert "The layout matches one process" in result.stdout
    assert snapshot() == before
    assert list(scratch.iterdir()) == []


def test_ctrl_c_ends_verify_and_leaves_nothing(tmp_path, spawn):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    training = {"global_batch_size": 16384, "micro_batch_size": 1}
    job = write_job(tmp_path, training=training, parallelism={"data": 2})
    process = spawn("baton", "verify", job, env=os.environ | {"TMPDIR": str(scratch)})
    wait_until(lambda: len(children(process.pid)) == 2, "the ranks")
    started = children(process.pid)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=90) == 1
    assert "interrupted" in process.stderr_text()
    assert list(scratch.iterdir()) == []
    assert not any(map(is_running, started))


def test_a_gradient_that_is_not_finite_never_matches(tmp_path):
    job = write_job(tmp_path, model={"moe": {"z_loss_coeff": 1e38}, "init_std": 100})
    report = baton_json("verify", job, status=1)
    assert report["skipped"]
    assert not report["matches"]


@pytest.mark.parametrize("devices", [None, 2])
def test_an_automatic_layout_runs(tmp_path, devices):
    job = write_job(tmp_path, parallelism="auto")
    assert baton_json("validate", job)["world_size"] is None
    result = baton("run", job, "--json", *(["--devices", devices] if devices else []))
    assert "Chose the layout for " in result.stderr
    status = json.loads(result.stdout)
    assert (status["state"], status["step"]) == ("succeeded", 6)
    assert status["world_size"] == (devices or 1)


def test_devices_is_refused_beside_a_given_layout(tmp_path):
    result = baton("run", write_job(tmp_path), "--devices", 2, status=2)
    assert "--devices applies only to `parallelism: auto`" in result.stderr


@pytest.mark.parametrize("renormalize", [True, False])
def test_top_1_with_renormalised_weights_is_warned_of(tmp_path, renormalize):
    moe = {"top_k": 1, "renormalize": renormalize, "aux_loss_coeff": 0}
    result = baton("verify", write_job(tmp_path, model={"moe": moe}), "--json")
    assert ("the router gets no language-model gradient" in result.stderr) == renormalize
    routers = [p for p in json.loads(result.stdout)["parameters"] if "router" in p["name"]]
    assert [router["max_reference"] < 1e-8 for router in routers] == [renormalize] * 2
