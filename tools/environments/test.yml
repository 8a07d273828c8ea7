# What the tests, the benchmark and the Python linters need.
channels: [conda-forge]
dependencies:
  - python=3.11
  - cuda-cudart-dev_linux-64 # The headers that users' kernels include.
  - cuda-nvcc-tools # For ptxas.
  - cuda-nvdisasm
  - cuda-nvrtc
  - fish
  - grpcio
  - grpcurl
  - hatchling
  - mypy
  - numpy
  - ocl-icd
  - onnx=1.22
  - pip
  - pocl-cpu
  - pytest
  - qemu-execve-aarch64
  - ruff
  - selenium
  - sysroot_linux-aarch64
  - types-protobuf
  - zsh
  - pip:
      - onnxruntime # Its makers' build, which is the one to be measured against.
      - triton
