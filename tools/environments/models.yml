# What downloads the real models and exports them to ONNX.
channels: [conda-forge]
dependencies:
  - python=3.11
  - huggingface_hub
  - onnx=1.22
  - pip
  - pytorch-cpu=2.13
  - timm
  - torchvision=*=cpu*
  - transformers
  - pip:
      - onnxscript
