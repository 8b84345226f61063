"""`dy2st show-graph`: print or draw a model's program."""

import argparse
import sys
from pathlib import Path
from typing import Any

from dy2st.cli.models import add_model_arguments, find_model, reported, require_distinct

FORMATS = ("text", "svg", "dot")


def register(subparsers: Any) -> None:
    summary = "print a model's program, or draw it"
    parser = subparsers.add_parser("show-graph", help=summary, description=summary)
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write here; .svg and .dot choose the format")
    parser.add_argument("--format", choices=FORMATS, help="default: by the output's suffix, or else text")
    parser.add_argument("--train", action="store_true", help="show the training mode, not inference")
    parser.add_argument("--simplify", action="store_true", help="show the program as the back ends get it")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from dy2st.runtime.backends import simplified
    from dy2st.runtime.io import pictures
    from dy2st.runtime.io.files import write_bytes

    suffix = Path(arguments.output or "").suffix[1:].lower()
    render = {"svg": pictures.to_svg, "dot": pictures.to_dot}.get(arguments.format or suffix, "{}\n".format)
    with reported():
        if arguments.output:
            require_distinct(arguments.output, arguments.model)
        model = find_model(arguments, with_training=arguments.train)
        program = (model.train if arguments.train else model.eval).program
        data = render(simplified(program) if arguments.simplify else program).encode(
            errors="backslashreplace"
        )
        if arguments.output:
            write_bytes(arguments.output, data)
        else:
            sys.stdout.buffer.write(data)
