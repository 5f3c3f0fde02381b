# LibTorch for the CPU. Abseil and Protocol Buffers must equal build.yaml's.
channels: [conda-forge]
dependencies:
  - libabseil=20260107.1=cxx17_h7b12aa8_0
  - libprotobuf=6.33.5=h538a264_2
  - libtorch=2.10.0=cpu_mkl_h7058990_103
  - mimalloc=3.4.1=h54a6638_0
