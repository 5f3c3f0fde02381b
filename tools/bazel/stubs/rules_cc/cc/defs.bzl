"""Passes on the native rules that Bazel's generated toolchain loads."""

# buildifier: disable=native-cc-toolchain
def cc_toolchain(**attributes):
    native.cc_toolchain(**attributes)

# buildifier: disable=native-cc-toolchain-suite
def cc_toolchain_suite(**attributes):
    native.cc_toolchain_suite(**attributes)

def cc_library(**attributes):
    native.cc_library(**attributes)

def cc_binary(**attributes):
    native.cc_binary(**attributes)
