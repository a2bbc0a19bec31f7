"""Somewhere for Numba to keep compiled loops, ours and UMAP's. With nowhere to write, it refuses to import them."""

import os
import stat
import tempfile
from pathlib import Path


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def provide_cache() -> None:
    """Numba tries beside the source and then the user's cache. In a container both may be read-only."""
    own, home = Path(__file__).with_name("__pycache__"), os.environ.get("XDG_CACHE_HOME", "~/.cache")
    if os.environ.get("NUMBA_CACHE_DIR") or _is_writable(own) or _is_writable(Path(os.path.expanduser(home), "numba")):  # noqa: PTH111
        return
    shared = Path(tempfile.gettempdir()) / f"nudge-numba-{os.getuid()}"
    shared.mkdir(0o700, exist_ok=True)
    found = shared.lstat()  # what is in it gets run, so it must be this user's alone
    is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
    os.environ["NUMBA_CACHE_DIR"] = str(shared) if is_ours else tempfile.mkdtemp(prefix="nudge-numba-")
