exports_files([".clang-tidy"])

# The worker looks for baton-engine beside baton.
genrule(
    name = "programs",
    srcs = [
        "//cli:baton",
        "//worker/engine/main:baton-engine",
    ],
    outs = [
        "bin/baton",
        "bin/baton-engine",
    ],
    cmd = "cp $(SRCS) $(RULEDIR)/bin",
)
