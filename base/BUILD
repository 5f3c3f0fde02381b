package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "message_channel",
    srcs = ["message_channel.cc"],
    hdrs = ["message_channel.h"],
    deps = ["@libs//:protobuf"],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":status_macros",
        "@libs//:gtest_main",
        "@libs//:protobuf",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        ":status_macros",
        "@libs//:absl",
    ],
)
