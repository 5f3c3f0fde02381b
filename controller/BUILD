cc_library(
    name = "server",
    hdrs = ["server.h"],
    visibility = ["//cli:__subpackages__"],
    deps = ["@libs//:absl"],
)
