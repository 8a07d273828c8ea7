# What trains scikit-learn's pipelines and converts them to ONNX.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - scikit-learn
  - pip:
      - onnx==1.22.0
      - protobuf<7 # Newer ones refuse the bools that skl2onnx gives for histogram boosting.
      - skl2onnx
