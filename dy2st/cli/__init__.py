"""The `dy2st` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from dy2st.cli import export, run, show_code, show_graph
from dy2st.cli.errors import CommandError

# Each has `register(subparsers)`, which adds a parser whose default `run` takes the parsed arguments.
COMMANDS = [show_code, show_graph, run, export]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="dy2st", description="Turn ordinary NumPy and Tensor code into one compiled program."
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(subparsers)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except CommandError as error:
        print(f"dy2st: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has all it wants. Python flushes stdout again on exit, so point it at nothing.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
