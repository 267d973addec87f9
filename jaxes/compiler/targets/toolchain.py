"""LLVM, through llvmlite."""

import functools
import itertools
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from jaxes.compiler.cache import cached

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.initialize_native_asmparser()
# Only GPU code goes through this pass, which takes quadratic time: 33 s of Go1's 40.
llvm.set_option("", "-opt-disable=slsr")

_library_numbers = itertools.count()


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str

    def compile(self, source: str, level: int | None = None, assembly: bool = False) -> bytes:
        """Object code, or assembly, after LLVM's optimiser at `level`, where 0 only inlines.

        A CPU's kernel arrives optimised, and needs code generation alone.
        """

        def build() -> bytes:
            machine, module = self._target_machine(), llvm.parse_assembly(source)
            module.triple, module.data_layout = self.triple, str(machine.target_data)
            module.verify()
            if level is not None:
                tuning = llvm.create_pipeline_tuning_options(speed_level=level)
                tuning.loop_vectorization = tuning.loop_unrolling = False
                builder = llvm.create_pass_builder(machine, tuning)
                builder.getModulePassManager().run(module, builder)
            return (
                machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
            )

        return cached(build, *self, str((level, assembly)), source)

    def load(self, code: bytes, *symbols: str) -> list[int]:
        """Load object code into this process, and give the addresses of its `symbols`."""
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            library.export_symbol(symbol)
        loaded = library.link(_linker(), f"kernel{next(_library_numbers)}")
        loaded.detach()  # the code must outlive every executable that refers to it
        return [loaded[symbol] for symbol in symbols]

    def _target_machine(self) -> Any:
        target = llvm.Target.from_triple(self.triple)
        on_gpu = self.triple.startswith("nvptx")
        options = {"codemodel": "default"} if on_gpu else {"codemodel": "small", "reloc": "pic"}
        return target.create_target_machine(
            self.cpu, self.features, opt=2, jit=not on_gpu, **options
        )


@functools.cache
def host() -> Machine:
    features = llvm.get_host_cpu_features().flatten()
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@functools.cache
def _linker() -> Any:
    """JITLink maps an object in one piece. MCJIT can put its constants out of its code's reach."""
    linker = llvm.create_lljit_compiler(use_jit_link=True)
    linker._owned = True  # never freed, even at exit, when a kernel may still be running
    return linker
