import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from dy2st.runtime import ops
from dy2st.runtime.io import pictures
from tests.runtime.io.recorded import record, sample_program

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def graphviz():
    pytest.importorskip("graphviz")
    if shutil.which("dot") is None:
        pytest.skip("Graphviz is not installed")


def texts(element):
    return [text.text for text in element.iter(f"{SVG}text")]


def test_each_block_has_a_box(graphviz):
    picture = ElementTree.fromstring(sample_program()._repr_mimebundle_()["image/svg+xml"])
    boxes = [texts(group) for group in picture.iter(f"{SVG}g") if group.get("class") == "cluster"]
    assert sorted(boxes) == [["body"], ["body"], ["else"], ["then"]]


@pytest.mark.parametrize("name", ['a"];x->y["', "<b>&amp;</b>", "\\N\\", "größe"])
def test_names_stay_text(graphviz, name):
    program = record(ops.exp, np.ones(2))
    program.inputs[0].name = name
    assert f"exp(%{name})" in texts(ElementTree.fromstring(pictures.to_svg(program)))


def test_without_graphviz_a_notebook_shows_text(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphviz", None)
    program = sample_program()
    assert program._repr_mimebundle_() == {"text/plain": str(program)}
    with pytest.raises(ImportError, match="Graphviz"):
        pictures.to_svg(program)
