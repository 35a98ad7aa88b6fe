"""The genome as windows of token ids, stored once."""

from pathlib import Path

import numpy as np

WINDOWS = "windows.u16"


def open_corpus(folder: Path, width: int) -> np.ndarray:
    return np.memmap(folder / WINDOWS, np.uint16, "r").reshape(-1, width)
