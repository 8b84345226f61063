"""The text that `show-code` prints."""

import ast
import difflib
import io
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dy2st.cli.errors import CommandError
from dy2st.cli.targets import Target, read_module
from dy2st.transpiler import SourceError
from dy2st.transpiler.limits import transpiling
from dy2st.transpiler.modules import Definition, ModuleRewriter, definitions, standalone
from dy2st.transpiler.passes.base import Pass
from dy2st.transpiler.pipeline import passes_with
from dy2st.transpiler.printing import to_source


class _Stage(NamedTuple):
    title: str
    text: str


class CodeListing:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._text, self._module = read_module(target.location)
        self._refusals: dict[ast.stmt, str] = {}

    def render(self, hooks: bool, each_pass: bool, as_diff: bool) -> str:
        passes = passes_with(hooks)
        try:
            with transpiling():
                if not each_pass and not as_diff:
                    return self._after(passes)
                stages = [_Stage("original", self._after(None))]
                if each_pass:
                    stages += self._changes(passes)
                else:
                    stages.append(_Stage("rewritten", self._after(passes)))
        except SourceError as error:
            raise CommandError(f"{self._target.location}: {error.reason}") from None
        if as_diff:
            return "".join(map(_diff, stages, stages[1:]))
        return "\n\n".join(f"# ---- {title} ----\n{text}" for title, text in stages)

    def _changes(self, passes: Sequence[type[Pass]]) -> Iterator[_Stage]:
        previous = self._after([])
        for count, step in enumerate(passes, start=1):
            text = self._after(passes[:count])
            if text != previous:
                yield _Stage(f"after the pass: {step.title}", text)
            previous = text

    def refusals(self) -> list[str]:
        messages = []
        for node, reason in self._refusals.items():
            name = getattr(node, "name", "a lambda")
            messages.append(f"{self._target.location}:{node.lineno}: {name} is not rewritten: {reason}")
        return messages

    def _selected(self, qualname: str) -> list[Definition]:
        found = list(definitions(self._module))
        wanted = unicodedata.normalize("NFKC", qualname)  # as Python normalises identifiers
        if selected := [definition for definition in found if definition.qualname == wanted]:
            return selected
        names = (
            ", ".join(dict.fromkeys(definition.qualname for definition in found)) or "no function or class"
        )
        raise CommandError(f"{self._target.location} has no {qualname!r}; it defines {names}")

    def _after(self, passes: Sequence[type[Pass]] | None) -> str:
        """None gives the original. It is printed like the rest, so that a diff shows only real changes."""
        rewriter = ModuleRewriter(self._text, self._module, passes or [])
        self._refusals = rewriter.refusals
        if self._target.qualname is None:
            statements = rewriter.rewrite(self._module, None).body
        else:
            selected = self._selected(self._target.qualname)
            statements = [standalone(rewriter.rewrite(one.node, one.class_name), one) for one in selected]
            if all(one.node in self._refusals for one in selected):
                raise CommandError(self.refusals()[0])
        return to_source(ast.Module(statements, []) if passes is None else rewriter.with_import(statements))


def _diff(old: _Stage, new: _Stage) -> str:
    before, after = io.StringIO(old.text).readlines(), io.StringIO(new.text).readlines()
    return "".join(difflib.unified_diff(before, after, old.title, new.title))
