"""Settings for a process that is nudge's own. They affect only speed, and must come before the libraries load."""

import ctypes
import gc
import os
import platform

# Fresh memory is slow to get, so each allocator is told to keep what one thread has freed for any other.
ENVIRONMENT = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # one heap with NumPy
    "DUCKDB_JE_MALLOC_CONF": "narenas:1,dirty_decay_ms:5000",
    "OPENBLAS_NUM_THREADS": "1",  # a run uses no more, and the others would spin while it starts
}
# Each option's number in glibc's malloc.h, and its value.
GLIBC_OPTIONS = {"M_ARENA_MAX": (-8, 1), "M_MMAP_THRESHOLD": (-3, 32 << 20), "M_TRIM_THRESHOLD": (-1, 128 << 20)}


def tune_process() -> None:
    gc.set_threshold(200_000)  # imports make a million lasting objects, and collecting among them costs seconds
    if platform.libc_ver()[0] == "glibc":
        for name, value in ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        for option, size in GLIBC_OPTIONS.values():
            ctypes.CDLL(None).mallopt(option, size)
