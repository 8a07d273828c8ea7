# clang-tidy reads the headers that the build precompiles, so its version is the toolchain's.
channels: [conda-forge]
dependencies:
  - clang-tools=21.1.8
  - clangdev=21.1.8 # The headers for tools/dev/tidy_scope.cc.
  # clangdev brings a compiler. At the toolchain's versions, its parts are not downloaded twice.
  - libgcc-devel_linux-64=14.3.0
  - libstdcxx-devel_linux-64=14.3.0
