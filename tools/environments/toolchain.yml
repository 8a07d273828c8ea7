# What builds and formats the C++. toolchain.lock pins the exact builds.
channels: [conda-forge]
dependencies:
  - bazel=7.7.1 # The newest Bazel that reads WORKSPACE. It decides the next three versions.
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libabseil=20260107.1
  - llvmdev=21.1.8
  - lld=21.1.8
  - clang-format=21.1.8
  - clangxx=21.1.8
  - compiler-rt=21.1.8
  - gxx_linux-64=14.3.0
  - aws-sdk-cpp
  - buildifier
  - cli11
  - cpp-httplib
  - dlpack
  - gmock
  - gtest
  - libcurl
  - libpq
  - libseccomp
  - libsqlite
  - libzip
  - nlohmann_json
  - onnx=1.21 # For its messages, and the bodies of its operators that are functions.
  - openssl
  - patchelf
  - zlib
