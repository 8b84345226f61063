"""`dy2st show-code`: print what the transpiler makes of a file, without running it."""

import argparse
import io
import os
import sys
from typing import Any

from dy2st.cli.targets import parse_target


def register(subparsers: Any) -> None:
    summary = "print the rewritten source of a file or function, without running it"
    parser = subparsers.add_parser("show-code", help=summary, description=summary)
    parser.add_argument("target", metavar="TARGET", help="FILE[:QUALNAME] or package.module[:QUALNAME]")
    parser.add_argument("--hooks", action="store_true", help="add hooks on calls, attributes and operators")
    parser.add_argument("--passes", action="store_true", help="show the code after each pass that changes it")
    parser.add_argument("--diff", action="store_true", help="show a unified diff against the original")
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto", help="default: auto")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from dy2st.cli.code_listing import CodeListing  # other commands do not need the transpiler

    listing = CodeListing(parse_target(arguments.target))
    text = listing.render(arguments.hooks, arguments.passes, arguments.diff)
    for refusal in listing.refusals():
        print(f"dy2st: note: {refusal}", file=sys.stderr)
    if _wants_color(arguments.color):
        text = _colored(text, "diff" if arguments.diff else "python")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # what Python assumes of a source file
    sys.stdout.write(text)


def _wants_color(choice: str) -> bool:
    if choice != "auto":
        return choice == "always"
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _colored(text: str, language: str) -> str:
    from pygments import highlight
    from pygments.formatters import TerminalFormatter
    from pygments.lexers import get_lexer_by_name

    return str(highlight(text, get_lexer_by_name(language), TerminalFormatter()))
