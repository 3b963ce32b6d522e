# Code generation. What needs LLVM or OpenMP goes into a module, which the tools open on demand.

LIBRARY_SOURCES += $(wildcard codegen/*.c codegen/runtime/*.c)
