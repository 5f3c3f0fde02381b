cc_binary(
    name = "baton-engine",
    srcs = ["main.cc"],
    visibility = ["//:__pkg__"],
    deps = [
        "//base:machine",
        "//base:message_channel",
        "//worker/comm:connect",
        "//worker/engine:device",
        "//worker/engine:host_memory",
        "//worker/engine:rank",
        "//worker/engine/doctor",
        "//worker/engine/inference",
    ],
)
