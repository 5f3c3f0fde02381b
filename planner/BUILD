package(default_visibility = ["//visibility:public"])

cc_library(
    name = "automatic",
    hdrs = ["automatic.h"],
    deps = [
        "//base:status_macros",
        "//proto:job",
    ],
)
