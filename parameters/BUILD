cc_library(
    name = "parameters",
    srcs = ["declaration.cc"],
    hdrs = ["declaration.h"],
    visibility = ["//visibility:public"],
    deps = ["//proto:job"],
)
