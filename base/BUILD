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
    deps = [
        ":owned_fd",
        "@libs//:protobuf",
    ],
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
        ":owned_fd",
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
        ":owned_fd",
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

cc_library(
    name = "stable_hash",
    hdrs = ["stable_hash.h"],
)

cc_library(
    name = "terminal_text",
    srcs = ["terminal_text.cc"],
    hdrs = ["terminal_text.h"],
    deps = ["@libs//:protobuf"],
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

cc_library(
    name = "arithmetic",
    hdrs = ["arithmetic.h"],
)

cc_library(
    name = "owned_fd",
    hdrs = ["owned_fd.h"],
)

cc_library(
    name = "scratch_file",
    srcs = ["scratch_file.cc"],
    hdrs = ["scratch_file.h"],
    deps = [
        ":owned_fd",
        "@libs//:absl",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    deps = ["@libs//:absl"],
)

cc_library(
    name = "child_process",
    srcs = ["child_process.cc"],
    hdrs = ["child_process.h"],
    deps = [
        ":owned_fd",
        ":status_macros",
        ":token",
    ],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        "@libs//:absl",
        "@libs//:protobuf",
    ],
)

cc_library(
    name = "git_lfs",
    hdrs = ["git_lfs.h"],
)

cc_test(
    name = "base_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":activity",
        ":address",
        ":file_faults",
        ":file_system",
        ":machine",
        ":terminal_text",
        ":testing",
    ],
)
