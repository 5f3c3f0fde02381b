# What baton-engine does for `baton doctor`.
cc_library(
    name = "doctor",
    srcs = [
        "collectives.cc",
        "collectives.h",
        "examiner.cc",
        "network.cc",
    ],
    hdrs = [
        "examiner.h",
        "network.h",
    ],
    visibility = ["//worker/engine/main:__pkg__"],
    deps = [
        "//base:address",
        "//base:version",
        "//proto:doctor",
        "//worker/comm",
        "//worker/comm:connect",
        "//worker/engine:device",
    ],
)
