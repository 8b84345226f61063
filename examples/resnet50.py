"""ResNet-50 with public weights: classify images, and ship the model as one file or as ONNX.

    python examples/resnet50.py photo.jpg --save resnet50.safetensors --onnx resnet50.onnx

Needs huggingface_hub, unless --weights names a folder, and Pillow for images.
"""

import argparse
import re

import numpy as np
from pretrained import add_file_options, read_config, read_weights, write_files

import dy2st
import dy2st.runtime as rt
from dy2st.runtime import nn
from dy2st.runtime.nn import functional as F

WEIGHTS = "microsoft/resnet-50"
INPUT_SPEC = [dy2st.InputSpec((None, 3, 224, 224), "float32", "images")]
PIXEL_MEAN = np.float32([0.485, 0.456, 0.406])
PIXEL_STD = np.float32([0.229, 0.224, 0.225])


class ConvNorm(nn.Layer):
    def __init__(self, channels, filters, size, stride=1):
        super().__init__()
        self.convolution = nn.Conv2D(channels, filters, size, stride, padding=size // 2, bias_attr=False)
        self.normalization = nn.BatchNorm2D(filters)

    def forward(self, x):
        return self.normalization(self.convolution(x))


class Bottleneck(nn.Layer):
    def __init__(self, channels, filters, stride):
        super().__init__()
        self.reduce = ConvNorm(channels, filters // 4, 1)
        self.mix = ConvNorm(filters // 4, filters // 4, 3, stride)
        self.expand = ConvNorm(filters // 4, filters, 1)
        same_shape = channels == filters and stride == 1
        self.shortcut = None if same_shape else ConvNorm(channels, filters, 1, stride)

    def forward(self, x):
        change = self.expand(F.relu(self.mix(F.relu(self.reduce(x)))))
        if self.shortcut is not None:
            x = self.shortcut(x)
        return F.relu(x + change)


class ResNet(nn.Layer):
    def __init__(self, depths=(3, 4, 6, 3), widths=(256, 512, 1024, 2048), stem=64, classes=1000):
        super().__init__()
        self.stem = ConvNorm(3, stem, 7, stride=2)
        self.stages = nn.LayerList()
        channels = stem
        for stage, (depth, width) in enumerate(zip(depths, widths, strict=True)):
            first = Bottleneck(channels, width, stride=2 if stage else 1)
            self.stages.append(nn.Sequential(first, *(Bottleneck(width, width, 1) for _ in range(depth - 1))))
            channels = width
        self.classifier = nn.Linear(channels, classes)

    def forward(self, images):
        x = F.max_pool2d(F.relu(self.stem(images)), 3, stride=2, padding=1)
        for stage in self.stages:
            x = stage(x)
        return self.classifier(x.mean(axis=(2, 3)))


def our_name(name):
    name = name.replace("resnet.embedder.embedder", "stem").replace("classifier.1", "classifier")
    name = name.replace("resnet.encoder.", "").replace(".layers.", ".")
    return re.sub(r"layer\.(\d)", lambda match: ("reduce", "mix", "expand")[int(match[1])], name)


def load_pretrained(source=WEIGHTS):
    config = read_config(source)
    with rt.LazyGuard():
        model = ResNet(
            config["depths"], config["hidden_sizes"], config["embedding_size"], len(config["id2label"])
        )
    weights = read_weights(source).items()
    model.set_state_dict({our_name(name): w for name, w in weights if "num_batches_tracked" not in name})
    model.eval()
    return model


def read_image(path):
    """The middle of the picture, as normalised (3, 224, 224) floats."""
    from PIL import Image, ImageOps

    with Image.open(path) as image:
        middle = ImageOps.fit(image.convert("RGB"), (256, 256)).crop((16, 16, 240, 240))
    return ((np.asarray(middle, np.float32) / 255 - PIXEL_MEAN) / PIXEL_STD).transpose(2, 0, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", nargs="*", help="pictures to classify")
    add_file_options(parser, WEIGHTS)
    arguments = parser.parse_args()
    if not (arguments.images or arguments.save or arguments.onnx):
        parser.error("give an image, --save or --onnx")

    model = dy2st.to_static(load_pretrained(arguments.weights), input_spec=INPUT_SPEC, full_graph=True)
    labels = read_config(arguments.weights)["id2label"]
    for path in arguments.images:
        with rt.no_grad():
            chances = F.softmax(model(rt.to_tensor(read_image(path)[None]))).numpy()[0]
        best = np.argsort(-chances)[:3]
        print(f"{path}:", "; ".join(f"{labels[str(k)]} {chances[k]:.0%}" for k in best))
    write_files(model, arguments)


if __name__ == "__main__":
    main()
