package(default_visibility = ["//visibility:public"])

cc_library(
    name = "parameters",
    srcs = ["parameters.cc"],
    hdrs = ["parameters.h"],
    deps = ["//proto:job"],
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
    name = "resolve",
    hdrs = ["resolve.h"],
    deps = ["//proto:job"],
)
