# What tests the Python client's route from PyTorch, and measures it beside Inductor.
channels: [conda-forge]
dependencies:
  - python=3.11
  - grpcio
  - onnx=1.22
  - pip
  - pytest
  - pytorch-cpu=2.13
  - timm
  - torchvision=*=cpu*
  - transformers
  - pip:
      - onnxscript
