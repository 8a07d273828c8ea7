"""The real models that the tests and the benchmark run."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Model:
    repository: str  # On Hugging Face.
    takes: Literal["image", "tokens"]
    exporter: Literal["torchscript", "dynamo"] | None  # None: the repository has an ONNX file.
    is_seeded: bool = False  # If so, `repository` names a network of timm's, without weights.


MODELS = {
    "resnet18-torchscript": Model("timm/resnet18.a1_in1k", "image", "torchscript"),
    "resnet18-dynamo": Model("timm/resnet18.a1_in1k", "image", "dynamo"),
    "resnet50-torchscript": Model("timm/resnet50.a1_in1k", "image", "torchscript"),
    "resnet50-dynamo": Model("timm/resnet50.a1_in1k", "image", "dynamo"),
    "mobilenetv2": Model("mobilenetv2_100", "image", "torchscript", is_seeded=True),
    "minilm-xenova": Model("Xenova/all-MiniLM-L6-v2", "tokens", None),
    "minilm-torchscript": Model("sentence-transformers/all-MiniLM-L6-v2", "tokens", "torchscript"),
    "minilm-dynamo": Model("sentence-transformers/all-MiniLM-L6-v2", "tokens", "dynamo"),
}

# Those of zoo.py, which only the tests run. Each has its inputs beside it.
ZOO = [
    f"{kind}-{exporter}"
    for kind in (
        *("mobilenetv2", "vit", "distilgpt2", "detr", "whisper-encoder", "whisper-decoder"),
        *("dinov2", "distilbert", "mpnet", "t5", "wav2vec2"),
    )
    for exporter in ("torchscript", "dynamo")
]

# Those of data_decided.py, by their titles. Each has its inputs beside it.
DATA_DECIDED = {
    "SSDLite": "ssdlite",
    "Faster R-CNN": "faster-rcnn",
    "Piper": "piper",
    "Kokoro": "kokoro",
}

# Those of families.py, by their titles. Each has its inputs beside it.
FAMILIES = {
    "ResNeXt-50": "resnext50",
    "DeepLabV3 on MobileNetV3": "deeplabv3",
    "ViT-S/16": "vit-small",
    "Whisper tiny's encoder": "whisper-tiny",
    "BiLSTM": "bilstm",
    "EfficientNet-B0": "efficientnet",
    "ConvNeXt-T": "convnext",
    "DenseNet-121": "densenet",
    "ShuffleNetV2": "shufflenet",
    "SqueezeNet 1.1": "squeezenet",
    "Inception v3": "inception",
    "RegNetY-800MF": "regnet",
    "Swin-T": "swin",
    "MobileViT-XS": "mobilevit",
    "SegFormer-B0": "segformer",
    "R3D-18": "r3d",
    "DistilBERT": "distilbert",
    "GPT-2, 6 layers": "gpt2",
    "wav2vec 2.0": "wav2vec2",
    "HiFi-GAN": "hifigan",
}

# Kokoro's phases, and the imaginary parts that are read in their place.
KOKORO_PHASES = "/decoder/decoder/generator/Where_1_output_0"
KOKORO_IMAGINARY = "/decoder/decoder/generator/Gather_5_output_0"

# Those of export_pipelines.py that the benchmark measures, by their titles.
MEASURED_PIPELINES = {
    "Logistic regression": "logistic",
    "Logistic regression, 5 classes": "logistic-5",
    "Random forest": "forest",
    "Random forest, 5 classes": "forest-5",
    "Random forest regressor": "forest-regressor",
    "Gradient boosting": "boosted",
    "Gradient boosting, 5 classes": "boosted-5",
    "Histogram boosting": "histogram-boosted",
    "One tree, 3 classes": "tree",
    "Support vectors, 3 classes": "svm",
}
PIPELINES = [
    *MEASURED_PIPELINES.values(),
    *("svm-votes", "svm-regressor", "ridge", "adaboost", "encoders"),
]

# Quantised models, which only the tests run. One is a repository's own file, and genai.py builds
# the other.
QUANTIZED_MINILM = "minilm-xenova-quantized"
SMOLLM2 = "smollm2-int4"

# Those of decoders.py, whose caches are their state.
DECODERS = ["smollm2-cached", "distilgpt2-cached", "whisper-cached"]
