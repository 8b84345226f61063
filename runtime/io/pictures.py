"""Programs as pictures, with a box around each nested block. Needs Graphviz."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from dy2st.runtime.io.errors import ExportError
from dy2st.runtime.ir import Block, Op, Program, Value
from dy2st.runtime.ir.printer import Printer, format_attribute

if TYPE_CHECKING:
    from graphviz import Digraph

# Graphviz takes minutes to lay out much more.
MAX_DRAWN_OPS = 2000
MAX_OPS_IN_NOTEBOOKS = 300
LONGEST_LINE = 60

NEEDS_GRAPHVIZ = "pictures need Graphviz: install its `dot` program, and run `pip install graphviz`"
_FONT = {"fontname": "Helvetica", "fontsize": "10"}
_BLOCK_COLOURS = {"then": "#e8f5e9", "else": "#fdecea", "body": "#fff8e1"}


def _label(*lines: str) -> str:
    """Text that Graphviz shows as it is: no escapes, entities or HTML."""
    from graphviz import nohtml

    shown = []
    for line in lines:
        line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
        line = line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 3] + "..."
        shown.append(line.replace("\\", "\\\\").replace("&", "&amp;"))
    return str(nohtml("\\n".join(shown)))


class _Drawing:
    def __init__(self) -> None:
        from graphviz import Digraph

        self.printer = Printer()
        self.nodes: dict[Value, str] = {}
        self.numbers = itertools.count()
        self.root = Digraph(
            "program",
            graph_attr={**_FONT, "ranksep": "0.3", "labeljust": "l"},
            node_attr={**_FONT, "shape": "box", "style": "rounded,filled", "height": "0.3"},
            edge_attr={"arrowsize": "0.6", "color": "#607080"},
        )

    def node(self, graph: Digraph, lines: list[str], colour: str, uses: list[Value], **style: str) -> str:
        name = f"n{next(self.numbers)}"
        graph.node(name, _label(*lines), fillcolor=colour, **style)
        for value in dict.fromkeys(uses):
            if value in self.nodes:
                # An edge inside a cluster would pull both of its ends into that cluster.
                self.root.edge(self.nodes[value], name)
        return name

    def block(self, graph: Digraph, block: Block, exit_word: str, entry: str | None = None) -> str:
        for argument in block.arguments:
            self.nodes[argument] = self.node(graph, [self.printer.definitions([argument])], "#dbeafe", [])
            if entry is not None:
                self.root.edge(entry, self.nodes[argument], style="dashed")
        for op in block.ops:
            self.op(graph, op)
        return self.node(graph, [f"{exit_word} {self.printer.uses(block.yields)}"], "#e5e7eb", block.yields)

    def op(self, graph: Digraph, op: Op) -> None:
        lines = [f"{op.name}({self.printer.uses(op.operands)})"]
        lines += [f"{name}={format_attribute(value)}" for name, value in op.attrs.items()]
        results = [self.printer.definitions([result]) for result in op.results]
        where = _label(str(op.position or op.name))
        if not op.blocks:
            last = self.node(graph, lines + results, "white", op.operands, tooltip=where)
        else:
            head = self.node(graph, lines, "#fde68a", op.operands, tooltip=where)
            last = self.node(graph, [f"end {op.name}", *results], "#fde68a", [])
            for title, block in zip(op.primitive.block_names, op.blocks, strict=True):
                with graph.subgraph(name=f"cluster_{next(self.numbers)}") as cluster:
                    cluster.attr(label=title, style="filled", fillcolor=_BLOCK_COLOURS.get(title, "white"))
                    exit_node = self.block(cluster, block, "yield", head)
                if not block.arguments:
                    self.root.edge(head, exit_node, style="dashed")
                self.root.edge(exit_node, last)
        self.nodes.update(dict.fromkeys(op.results, last))


def _op_count(program: Program) -> int:
    return sum(1 for _ in program.block.walk())


def _drawn(program: Program) -> Digraph:
    try:
        drawing = _Drawing()
    except ImportError:
        raise ImportError(NEEDS_GRAPHVIZ) from None
    drawing.block(drawing.root, program.block, "return")
    return drawing.root


def to_dot(program: Program) -> str:
    return str(_drawn(program).source)


def to_svg(program: Program) -> str:
    """Raises ImportError if the graphviz package or the `dot` program is missing."""
    if (count := _op_count(program)) > MAX_DRAWN_OPS:
        raise ExportError(f"the program has {count:,} ops; a picture holds at most {MAX_DRAWN_OPS:,}")
    graph = _drawn(program)
    from graphviz import ExecutableNotFound

    try:
        return str(graph.pipe(format="svg", encoding="utf-8", quiet=True))
    except ExecutableNotFound:
        raise ImportError(NEEDS_GRAPHVIZ) from None


def notebook_svg(program: Program) -> str | None:
    """None, so that the notebook shows text, if the program is large or Graphviz is missing."""
    try:
        return to_svg(program) if _op_count(program) <= MAX_OPS_IN_NOTEBOOKS else None
    except ImportError:
        return None
