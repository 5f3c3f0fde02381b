package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "activity",
    srcs = ["activity.cc"],
    hdrs = ["activity.h"],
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

cc_library(
    name = "file_system",
    srcs = [
        "file_system.cc",
    ],
    hdrs = [
        "file_system.h",
    ],
    deps = [
        ":activity",
        ":status_macros",
        "@libs//:absl",
    ],
)

cc_library(
    name = "file_faults",
    testonly = True,
    srcs = ["file_faults.cc"],
    hdrs = ["file_faults.h"],
    deps = [
        ":file_system",
        ":status_macros",
    ],
)

cc_test(
    name = "file_system_test",
    srcs = ["file_system_test.cc"],
    deps = [
        ":file_faults",
        ":file_system",
        ":testing",
    ],
)

cc_library(
    name = "stable_hash",
    hdrs = ["stable_hash.h"],
)

cc_test(
    name = "address_test",
    size = "small",
    srcs = ["address_test.cc"],
    deps = [
        ":address",
        ":testing",
    ],
)

cc_library(
    name = "terminal_text",
    srcs = ["terminal_text.cc"],
    hdrs = ["terminal_text.h"],
    deps = ["@libs//:protobuf"],
)

cc_test(
    name = "terminal_text_test",
    size = "small",
    srcs = ["terminal_text_test.cc"],
    deps = [
        ":terminal_text",
        ":testing",
    ],
)

cc_library(
    name = "token",
    srcs = ["token.cc"],
    hdrs = ["token.h"],
    deps = [
        ":status_macros",
        "@libs//:absl",
    ],
)

cc_library(
    name = "unicode",
    hdrs = ["unicode.h"],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "damage",
    testonly = True,
    srcs = ["damage.cc"],
    hdrs = ["damage.h"],
    deps = [
        "@libs//:absl",
        "@libs//:gtest",
    ],
)

cc_library(
    name = "timestamps",
    hdrs = ["timestamps.h"],
    deps = ["@libs//:protobuf"],
)
