# Reads plain text and JSON Lines, however they were saved, in bounded memory.
package(default_visibility = ["//data:__pkg__"])

cc_library(
    name = "decoding",
    srcs = [
        "block_stream.cc",
        "decoding.cc",
    ],
    hdrs = [
        "block_stream.h",
        "decoding.h",
    ],
    visibility = [
        "//cli:__subpackages__",
        "//data:__pkg__",
    ],
    deps = [
        "//base:file_system",
        "//base:git_lfs",
        "//base:status_macros",
        "//base:unicode",
        "@libs//:zlib",
        "@libs//:zstd",
    ],
)

cc_library(
    name = "document_reader",
    srcs = [
        "document_reader.cc",
        "json_lines.cc",
    ],
    hdrs = [
        "document_reader.h",
        "json_lines.h",
    ],
    deps = [
        ":decoding",
        "//base:status_macros",
        "@libs//:protobuf",
        "@libs//:simdjson",
    ],
)

cc_test(
    name = "document_reader_test",
    size = "small",
    srcs = ["document_reader_test.cc"],
    deps = [
        ":document_reader",
        "//base:testing",
    ],
)
