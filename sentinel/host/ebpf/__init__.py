"""Process events from the kernel's tracepoints, with no compiler and no library.

programs (text) + btf (this kernel's offsets) -> assembler -> kernel (load, attach, ring) -> source
"""
