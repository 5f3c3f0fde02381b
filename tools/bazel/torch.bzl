"""What the CPU and CUDA builds of LibTorch have in common."""

def torch_library(name, prefix, defines = [], headers = [], includes = [], linkopts = []):
    native.cc_library(
        name = name,
        hdrs = native.glob(["include/%s/**" % folder for folder in [
            "ATen",
            "absl",
            "c10",
            "caffe2",
            "fmt",
            "google",
            "torch",
        ]] + ["include/*.h"] + headers),
        defines = ["USE_DISTRIBUTED", "USE_C10D_GLOO"] + defines,
        includes = ["include", "include/torch/csrc/api/include"] + includes,
        linkopts = [
            "-L%s/lib" % prefix,
            "-Wl,-rpath,%s/lib" % prefix,
            "-ltorch_cpu",
            "-lc10",
            "-lmimalloc",
            # LibTorch's OpenMP runtime. GCC's own would start a second thread pool.
            "-lomp",
        ] + linkopts,
        visibility = ["@//tools/bazel:__pkg__"],
    )
