import ctypes
import math
import platform

import pytest

from dy2st.runtime.backends.native.llvm import F64, I64, PTR, Builder, compile_object, load
from dy2st.runtime.backends.native.loader import elf, interpreter


@pytest.fixture(params=["ours", "llvm"])
def linker(request, monkeypatch):
    def refuse(code, find):
        raise elf.Unsupported

    if request.param == "llvm":
        monkeypatch.setattr(elf, "link", refuse)


def module_with_every_kind_of_reference():
    b = Builder()
    counter = b.global_bytes(8)

    def write(x):
        b.store(b.load(I64, counter) + b.load(I64, b.symbol("step")), counter)
        b.store(b.symbol("_Py_NoneStruct"), b.symbol("found"))
        offset = b.load(I64, b.data((1000).to_bytes(8, "little") * 3), b.load(I64, counter) & 1)
        return b.call_external("lgamma", F64, x) + b.convert(b.load(I64, counter) + offset, F64) * 0.5

    assert b.symbol("found").type is PTR
    b.define("main", F64, [F64], write, export=True)
    return b.module


def test_code_reaches_its_data_the_process_and_given_symbols(linker):
    step, found = ctypes.c_int64(3), ctypes.c_uint64()
    symbols = {"step": ctypes.addressof(step), "found": ctypes.addressof(found)}
    library = load(module_with_every_kind_of_reference(), symbols)
    main = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(library.address("main"))
    assert [main(5.0), main(5.0)] == pytest.approx([math.lgamma(5) + 501.5, math.lgamma(5) + 503])
    assert found.value == id(None)


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs x86-64 ELF")
def test_our_linker_takes_what_llvm_writes_and_refuses_missing_symbols():
    code = compile_object(module_with_every_kind_of_reference())
    assert "main" in elf.link(code, lambda name: 8)[1]
    with pytest.raises(elf.Unsupported):
        elf.link(code, interpreter.process_symbol)
