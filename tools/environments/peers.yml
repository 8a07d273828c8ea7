# What the benchmark measures Tenon beside. Each engine is its makers' own build.
channels: [conda-forge]
dependencies:
  - python=3.11
  - libopenblas
  - numpy
  - onednn
  - onnx=1.22
  - pip
  - pytorch-cpu=2.13 # pnnx imports it.
  - pip:
      - iree-base-compiler
      - iree-base-runtime
      - ncnn
      - onnxruntime
      - openvino
      - pnnx # Converts models for ncnn.
