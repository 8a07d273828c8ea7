# What builds decoders with onnxruntime-genai, and runs the tools of ONNX Runtime on exports.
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
      - onnxruntime
      - onnxruntime-genai
      - onnxscript
