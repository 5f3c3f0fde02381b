package(default_visibility = ["//tools/bazel:knows_tensors"])

cc_library(
    name = "emulation",
    testonly = True,
    srcs = [
        "fiber.cc",
        "fiber.h",
        "grid.cc",
        "known_leaks.cc",
    ],
    hdrs = [
        "grid.h",
        "intrinsics.h",
    ],
    alwayslink = True,
)
