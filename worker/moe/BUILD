cc_library(
    name = "moe",
    srcs = [
        "dispatch.cc",
        "dispatch.h",
        "moe_layer.cc",
        "router_loss.cc",
    ],
    hdrs = [
        "moe_layer.h",
        "router_loss.h",
    ],
    visibility = [
        "//worker/engine:__pkg__",
        "//worker/model:__pkg__",
    ],
    deps = [
        "//base:activity",
        "//kernels",
        "//proto:job",
        "//worker/comm",
        "//worker/nn",
        "//worker/nn:parameter",
    ],
)
