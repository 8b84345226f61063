"""Link an x86-64 ELF object into this process, in a hundredth of the time that it takes to load LLVM.

It knows only what LLVM writes for position-independent code in the small model. The layouts and formulas
are those of the System V ABI and its AMD64 supplement.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from collections.abc import Callable
from typing import NamedTuple

from dy2st.runtime.backends.native.loader.interpreter import python_function

_MAGIC, _X86_64 = b"\x7fELF\x02\x01", 62
_HEADER = struct.Struct("<18xH20xQ12xH")  # the machine; where the table of sections is; its length
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<I2xHQ8x")  # the name, the section, and the place in it
_RELOCATION = struct.Struct("<QIIq")  # the place, the kind, the symbol, and the addend

_PROGBITS, _SYMTAB, _RELA, _NOBITS = 1, 2, 4, 8
_WRITE, _ALLOC = 1, 2
_UNDEFINED = 0
_ABSOLUTE, _PC32, _PLT32 = 1, 2, 4
_GOTPCREL = 9, 41, 42

# Each symbol has a stub near the code: a jump through the address that the stub ends with.
_STUB = struct.Struct("<8sQ")
_JUMP, _STUB_ADDRESS = b"\xff\x25\x02\x00\x00\x00\xcc\xcc", 8


class Unsupported(Exception):
    """The object needs a complete linker."""


class _Section(NamedTuple):
    kind: int
    flags: int
    offset: int
    size: int
    link: int
    target: int
    alignment: int


def link(code: bytes, find: Callable[[str], int | None]) -> tuple[mmap.mmap, dict[str, int]]:
    """The memory that holds the code, and the addresses of its symbols. `find` gives those that it lacks."""
    machine, start, count = _HEADER.unpack_from(code)
    if not code.startswith(_MAGIC) or machine != _X86_64 or not count:
        raise Unsupported
    sections = list(map(_Section._make, _SECTION.iter_unpack(code[start : start + count * _SECTION.size])))
    [table] = [section for section in sections if section.kind == _SYMTAB]
    symbols = list(_SYMBOL.iter_unpack(_content(code, table)))
    places, writable_from, size = _lay_out(sections, len(symbols) * _STUB.size)

    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for number, place in places.items():
        if sections[number].kind == _PROGBITS:
            memory[place : place + sections[number].size] = _content(code, sections[number])

    names = _content(code, sections[table.link])
    addresses: dict[int, int] = {}
    named: dict[str, int] = {}
    for number, (name_start, home, offset) in enumerate(symbols):
        name = names[name_start : names.index(0, name_start)].decode()
        if home in places:
            addresses[number] = named[name] = base + places[home] + offset
        elif home == _UNDEFINED and name and (found := find(name)) is not None:
            addresses[number] = found
        _STUB.pack_into(memory, number * _STUB.size, _JUMP, addresses.get(number, 0))

    for section in sections:
        if section.kind == _RELA and section.target in places:
            _relocate(memory, base, places[section.target], _content(code, section), addresses)
    protect = python_function("mprotect", ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    if protect(base, writable_from, mmap.PROT_READ | mmap.PROT_EXEC):
        raise Unsupported
    return memory, named


def _content(code: bytes, section: _Section) -> bytes:
    return code[section.offset : section.offset + section.size]


def _lay_out(sections: list[_Section], start: int) -> tuple[dict[int, int], int, int]:
    """Where each section goes, where the writable pages begin, and the whole size."""
    loaded = {number: section for number, section in enumerate(sections) if section.flags & _ALLOC}
    places, ends, end = {}, [], start
    for writable in 0, _WRITE:
        for number, section in loaded.items():
            if section.kind not in (_PROGBITS, _NOBITS) or section.alignment > mmap.PAGESIZE:
                raise Unsupported
            if section.flags & _WRITE == writable:
                places[number] = _round_up(end, section.alignment or 1)
                end = places[number] + section.size
        end = _round_up(end, mmap.PAGESIZE)
        ends.append(end)
    return places, ends[0], ends[1]


def _round_up(size: int, step: int) -> int:
    return size + -size % step


def _relocate(memory: mmap.mmap, base: int, start: int, entries: bytes, addresses: dict[int, int]) -> None:
    for offset, kind, symbol, addend in _RELOCATION.iter_unpack(entries):
        if symbol not in addresses:
            raise Unsupported
        place, stub, address = start + offset, symbol * _STUB.size, addresses[symbol]
        if kind == _ABSOLUTE:
            struct.pack_into("<Q", memory, place, address + addend)
            continue
        if kind in (_PC32, _PLT32) and 0 <= address - base <= len(memory):
            goal = address - base
        elif kind == _PLT32:
            goal = stub
        elif kind in _GOTPCREL:
            goal = stub + _STUB_ADDRESS
        else:
            raise Unsupported
        struct.pack_into("<i", memory, place, goal + addend - place)
