# Draws a view, and knows no controller.
cc_library(
    name = "page",
    srcs = [
        "charts.cc",
        "page.cc",
    ],
    hdrs = [
        "charts.h",
        "page.h",
        "view.h",
    ],
    deps = [
        "//base:terminal_text",
        "//base:timestamps",
        "//cli:reports",
        "//metrics:slowest_rank",
        "//metrics:totals",
        "//proto:client",
        "//spec:names",
        "@libs//:ftxui",
    ],
)

cc_library(
    name = "top",
    srcs = [
        "command.cc",
        "refresh.cc",
        "refresh.h",
    ],
    hdrs = ["command.h"],
    visibility = ["//cli/clients:__pkg__"],
    deps = [
        ":page",
        "//base:status_macros",
        "//cli:client",
        "//cli:reports",
        "@libs//:ftxui",
    ],
)

cc_test(
    name = "page_test",
    size = "small",
    srcs = ["page_test.cc"],
    deps = [
        ":page",
        "//base:testing",
    ],
)
