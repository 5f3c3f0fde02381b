package(default_visibility = [
    "//cli:__subpackages__",
    "//controller:__subpackages__",
])

cc_library(
    name = "step_json",
    srcs = ["step_json.cc"],
    hdrs = ["step_json.h"],
    deps = [
        "//proto:metrics",
        "@libs//:absl",
    ],
)
