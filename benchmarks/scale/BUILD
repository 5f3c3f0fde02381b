cc_binary(
    name = "scale",
    srcs = [
        "controller_process.cc",
        "controller_process.h",
        "main.cc",
        "simulated_cluster.cc",
        "simulated_cluster.h",
    ],
    args = ["--baton=$(location //cli:baton)"],
    data = ["//cli:baton"],
    deps = [
        "//base:child_process",
        "//base:machine",
        "//base:owned_fd",
        "//base:status_macros",
        "//base:token",
        "//proto:client_grpc",
        "//proto:rank_key",
        "//proto:worker_grpc",
        "//spec:version",
        "//worker/agent:dial",
    ],
)
