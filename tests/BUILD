cc_binary(
    name = "libfile_faults.so",
    testonly = True,
    srcs = ["file_faults.cc"],
    linkshared = True,
)
