# The headers are system headers, through CPLUS_INCLUDE_PATH, so these targets only link.
load(":prefix.bzl", "LIBRARIES", "PREFIX")

package(default_visibility = ["//visibility:public"])

exports_files([
    "bin/grpc_cpp_plugin",
    "bin/protoc",
])

cc_library(
    name = "search_path",
    linkopts = [
        "-L" + PREFIX + "/lib",
        "-Wl,-rpath," + PREFIX + "/lib",
    ],
)

[
    cc_library(
        name = name,
        linkopts = ["-l" + library for library in libraries],
        visibility = ["@//tools/bazel:knows_grpc" if name.startswith("grpc") else "//visibility:public"],
        deps = [":search_path"] + deps,
    )
    for name, libraries, deps in [
        (
            "absl",
            [library for library in LIBRARIES if library.startswith("absl_")],
            [],
        ),
        ("cli11", [], []),
        (
            "ftxui",
            [
                "ftxui-component",
                "ftxui-dom",
                "ftxui-screen",
            ],
            [],
        ),
        (
            "grpc",
            [
                "grpc++",
                "grpc",
                "gpr",
            ],
            [":protobuf"],
        ),
        (
            "grpc_reflection",
            ["grpc++_reflection"],
            [":grpc"],
        ),
        (
            "gtest",
            [
                "gmock",
                "gtest",
            ],
            [],
        ),
        (
            "gtest_main",
            ["gmock_main"],
            [":gtest"],
        ),
        (
            "prometheus",
            [
                "prometheus-cpp-pull",
                "prometheus-cpp-core",
            ],
            [],
        ),
        (
            "protobuf",
            [
                "protobuf",
                "utf8_validity",
            ],
            [":absl"],
        ),
        (
            "simdjson",
            ["simdjson"],
            [],
        ),
        (
            "sqlite",
            ["sqlite3"],
            [],
        ),
        (
            "yaml_cpp",
            ["yaml-cpp"],
            [],
        ),
        (
            "zlib",
            ["z"],
            [],
        ),
        (
            "zstd",
            ["zstd"],
            [],
        ),
    ]
]
