"""Settings for a process that is nudge's own. They affect only speed, and must come before the libraries load."""

import gc
import os


def tune_process() -> None:
    gc.set_threshold(1_500_000)  # imports make a million lasting objects, and collecting among them costs seconds
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a run uses no more, and the others would spin while it starts
