"""Read public weights and write models, for resnet50.py and distilgpt2.py."""

import json
from pathlib import Path

import dy2st


def model_file(source: str, name: str) -> Path:
    """`source` is a folder, or the name of a model on the Hugging Face Hub."""
    if Path(source).is_dir():
        return Path(source, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(source, name))


def read_config(source: str) -> dict:
    return json.loads(model_file(source, "config.json").read_bytes())


def read_weights(source: str) -> dict:
    return dy2st.load_state_dict(model_file(source, "model.safetensors"))


def add_file_options(parser, weights: str) -> None:
    parser.add_argument("--weights", default=weights, help="a folder or a Hugging Face model name")
    parser.add_argument("--save", metavar="FILE", help="write the model for dy2st.load")
    parser.add_argument("--onnx", metavar="FILE", help="write the model as ONNX")


def write_files(model, arguments) -> None:
    if arguments.save:
        dy2st.save(model, arguments.save)
    if arguments.onnx:
        dy2st.export_onnx(model, arguments.onnx)
