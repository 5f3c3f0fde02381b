package(default_visibility = [
    "//cli:__subpackages__",
    "//controller:__subpackages__",
    "//worker:__subpackages__",
])

cc_library(
    name = "resume",
    srcs = ["resume.cc"],
    hdrs = ["resume.h"],
    deps = [
        "//data:corpus",
        "//data:source_weights",
        "//proto:checkpoint",
        "//proto:job",
        "//spec:fields",
    ],
)

cc_library(
    name = "job_data",
    srcs = ["job_data.cc"],
    hdrs = [
        "data_use.h",
        "job_data.h",
    ],
    deps = [
        ":resume",
        "//checkpoint:resume_points",
        "//data:corpus",
        "//data:source_files",
        "//data:stream",
        "//proto:checkpoint",
        "//proto:job",
        "//spec:problems",
    ],
)

cc_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    deps = [
        ":job_data",
        ":resume",
        "//checkpoint:claim",
        "//checkpoint:hugging_face_folder",
        "//checkpoint:initial_weights",
        "//checkpoint:reader",
        "//checkpoint:resume_points",
        "//data:corpus",
        "//data:source_files",
        "//proto:job",
        "//spec:fields",
        "//spec:problems",
    ],
)

cc_test(
    name = "preflight_test",
    srcs = ["preflight_test.cc"],
    deps = [
        ":files",
        ":resume",
        "//checkpoint:claim",
        "//checkpoint:writer",
        "//data:corpus",
        "//parameters",
        "//spec:testing",
    ],
)

cc_library(
    name = "shared_memory",
    srcs = ["shared_memory.cc"],
    hdrs = ["shared_memory.h"],
    deps = ["@libs//:absl"],
)

cc_test(
    name = "shared_memory_test",
    size = "small",
    srcs = ["shared_memory_test.cc"],
    deps = [
        ":shared_memory",
        "@libs//:gtest_main",
    ],
)
