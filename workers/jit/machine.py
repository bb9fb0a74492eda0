"""From LLVM's assembly to a function that can be called, by way of a cache in the user's home."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from retroscope.workers.jit import Bundle, Call, Overflow
from retroscope.workers.jit.translate import ENTRY, OVERFLOWED

_SIGNATURE = ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_char_p
_LEAST_TO_RELEASE_GIL = 64  # with fewer items, taking the lock back costs more than the loop

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_CPU, _FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


class Compiled:
    def __init__(self, assembly: str, most_lines: int) -> None:
        level = 2 if assembly.count("\n") <= most_lines else 0
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(0))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(_cached(assembly, level)))
        self._engine.finalize_object()
        address = self._engine.get_function_address(ENTRY)
        self._holding, self._releasing = (kind(*_SIGNATURE)(address) for kind in (ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE))

    def bind(self, arguments: Sequence[Any]) -> Call:
        block = b"".join(map(_word, arguments))

        # The code and the arrays must live for as long as their addresses are in use.
        def call(begin: int, end: int, _alive: object = (self, arguments)) -> int:
            result: int = (self._holding if end - begin < _LEAST_TO_RELEASE_GIL else self._releasing)(begin, end, block)
            if result == OVERFLOWED:
                raise Overflow
            return result

        return call


def _word(argument: Any) -> bytes:
    if type(argument) is np.ndarray:
        assert argument.flags.c_contiguous
        return struct.pack("Q", argument.ctypes.data)
    if type(argument) is Bundle:
        return b"".join(map(_word, vars(argument).values()))
    if type(argument) is float:
        return struct.pack("d", argument)
    return struct.pack("q", argument if type(argument) is int else 0)  # compiled code never reads an object


def _cached(assembly: str, level: int) -> bytes:
    """Return the machine code. The cache has 4,096 places, and a loop replaces whichever other one was in its own."""
    key = hashlib.sha256(f"{llvm.llvm_version_info} {_CPU} {_FEATURES} {level} {assembly}".encode()).digest()
    path = None
    with contextlib.suppress(OSError, RuntimeError):  # there may be no home at all
        path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "retroscope", "loops", key.hex()[:3])
        data = path.read_bytes()
        if data[:32] == hashlib.sha256(key + data[32:]).digest():
            return data[32:]
    code = compile_assembly(assembly, level)
    with contextlib.suppress(OSError):
        if path:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(key + code).digest() + code)
    return code


def compile_assembly(assembly: str, level: int) -> bytes:
    module, machine = llvm.parse_assembly(assembly), _target_machine(level)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.slp_vectorization = True
    options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    code: bytes = machine.emit_object(module)
    return code


def _target_machine(level: int) -> Any:
    return llvm.Target.from_default_triple().create_target_machine(_CPU, _FEATURES, opt=level, jit=True)
