cc_library(
    name = "plan",
    hdrs = ["command.h"],
    visibility = ["//cli:__pkg__"],
    deps = ["//cli:reports"],
)
