cc_library(
    name = "dial",
    srcs = ["dial.cc"],
    hdrs = ["dial.h"],
    visibility = ["//cli:__subpackages__"],
    deps = [
        "//base:address",
        "@libs//:grpc",
    ],
)

cc_library(
    name = "agent",
    hdrs = [
        "agent.h",
        "devices.h",
    ],
    visibility = ["//cli:__subpackages__"],
    deps = ["//proto:engine"],
)
