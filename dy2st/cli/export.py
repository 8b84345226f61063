"""`dy2st export`: write a model as ONNX."""

import argparse
from typing import Any

from dy2st.cli.models import add_model_arguments, find_model, reported, require_distinct


def register(subparsers: Any) -> None:
    summary = "write a model as ONNX, as it acts in inference"
    parser = subparsers.add_parser("export", help=summary, description=summary)
    add_model_arguments(parser)
    parser.add_argument("output", metavar="OUT.onnx")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from dy2st.saving import write_as_onnx

    with reported():
        require_distinct(arguments.output, arguments.model)
        write_as_onnx(find_model(arguments), arguments.output)
