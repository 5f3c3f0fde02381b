package(default_visibility = [
    "//benchmarks:__subpackages__",
    "//cli:__subpackages__",
    "//controller:__subpackages__",
    "//metrics:__subpackages__",
    "//planner:__subpackages__",
    "//preflight:__subpackages__",
    "//tools:__subpackages__",
    "//worker:__subpackages__",
])

cc_library(
    name = "layers",
    srcs = ["layers.cc"],
    hdrs = ["layers.h"],
    deps = ["//proto:job"],
)

cc_library(
    name = "flops",
    srcs = ["flops.cc"],
    hdrs = ["flops.h"],
    deps = [
        "//parameters",
        "//proto:job",
    ],
)

cc_library(
    name = "fp8",
    srcs = ["fp8.cc"],
    hdrs = ["fp8.h"],
    deps = [
        "//parameters",
        "//proto:job",
    ],
)

cc_library(
    name = "encoder_stages",
    srcs = ["encoder_stages.cc"],
    hdrs = ["encoder_stages.h"],
    deps = [
        ":flops",
        "//proto:job",
        "//schedules:mesh",
        "//schedules:sharding",
    ],
)

cc_library(
    name = "names",
    srcs = ["names.cc"],
    hdrs = ["names.h"],
    deps = ["@libs//:protobuf"],
)

cc_library(
    name = "learning_rate",
    srcs = ["learning_rate.cc"],
    hdrs = ["learning_rate.h"],
    deps = ["//proto:job"],
)

cc_library(
    name = "shrink",
    srcs = ["shrink.cc"],
    hdrs = ["shrink.h"],
    deps = [
        ":layers",
        "//proto:job",
    ],
)

cc_library(
    name = "problems",
    srcs = ["problems.cc"],
    hdrs = ["problems.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "fields",
    srcs = ["fields.cc"],
    hdrs = ["fields.h"],
    deps = [
        ":layers",
        ":names",
        "//parameters",
        "//proto:job",
    ],
)

cc_library(
    name = "gpu_options",
    srcs = ["gpu_options.cc"],
    hdrs = ["gpu_options.h"],
    deps = [
        ":names",
        ":problems",
        "//proto:job",
    ],
)

cc_library(
    name = "limits",
    hdrs = ["limits.h"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "yaml",
    srcs = [
        "text.cc",
        "text.h",
        "yaml_file.cc",
        "yaml_gauge.h",
        "yaml_node.cc",
    ],
    hdrs = ["yaml.h"],
    visibility = ["//cli/model:__pkg__"],
    deps = [
        ":limits",
        ":problems",
        "//base:status_macros",
        "//base:unicode",
        "@libs//:yaml_cpp",
    ],
)

cc_library(
    name = "job_file",
    srcs = [
        "job_file.cc",
        "read_message.cc",
        "read_message.h",
        "unknown_key.cc",
        "unknown_key.h",
    ],
    hdrs = ["job_file.h"],
    deps = [
        ":limits",
        ":names",
        ":problems",
        ":yaml",
        "//data:tokenizer_facts",
        "//proto:job",
    ],
)

cc_library(
    name = "hugging_face",
    srcs = [
        "hugging_face/config.cc",
        "hugging_face/config_object.cc",
        "hugging_face/config_object.h",
        "hugging_face/decoders.cc",
        "hugging_face/families.h",
        "hugging_face/rope.cc",
        "hugging_face/t5.cc",
    ],
    hdrs = ["hugging_face/config.h"],
    deps = [
        ":limits",
        ":problems",
        ":yaml",
        "//base:file_system",
        "//base:status_macros",
        "//checkpoint:hugging_face_folder",
        "//parameters",
        "//proto:job",
    ],
)

cc_library(
    name = "resolve",
    srcs = [
        "init_from.cc",
        "init_from.h",
        "layout_rules.cc",
        "layout_rules.h",
        "model_keys.cc",
        "model_keys.h",
        "resolve.cc",
        "rules.h",
        "rules_attention.cc",
        "rules_data.cc",
        "rules_layout.cc",
        "rules_limits.cc",
        "rules_model.cc",
        "rules_moe.cc",
        "rules_precision.cc",
        "rules_precision.h",
        "rules_size.cc",
        "rules_tokens.cc",
        "rules_tokens.h",
        "rules_training.cc",
        "stage_rules.cc",
        "stage_rules.h",
    ],
    hdrs = ["resolve.h"],
    deps = [
        ":encoder_stages",
        ":fields",
        ":gpu_options",
        ":hugging_face",
        ":layers",
        ":limits",
        ":names",
        ":problems",
        ":shrink",
        "//base:arithmetic",
        "//base:file_system",
        "//base:status_macros",
        "//checkpoint:directory",
        "//checkpoint:hugging_face_folder",
        "//checkpoint:manifest",
        "//data:source_files",
        "//data:span_corruption",
        "//data:tokenizer_facts",
        "//parameters",
        "//proto:job",
        "//schedules:mesh",
        "//schedules:requirements",
        "//schedules:sharding",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    visibility = ["//preflight:__pkg__"],
    deps = [
        ":job_file",
        ":resolve",
        "//base:testing",
    ],
)

cc_test(
    name = "spec_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":fields",
        ":fp8",
        ":gpu_options",
        ":learning_rate",
        ":names",
        ":resolve",
        ":shrink",
        ":testing",
        "//base:damage",
        "//parameters",
    ],
)

cc_library(
    name = "logits",
    hdrs = ["logits.h"],
    deps = [
        "//base:arithmetic",
    ],
)

cc_library(
    name = "one_process",
    hdrs = ["one_process.h"],
    deps = ["//proto:job"],
)

cc_library(
    name = "routing",
    hdrs = ["routing.h"],
    deps = ["//proto:job"],
)
