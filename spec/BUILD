package(default_visibility = ["//visibility:public"])

cc_library(
    name = "parameters",
    srcs = ["parameters.cc"],
    hdrs = ["parameters.h"],
    deps = ["//proto:job"],
)
