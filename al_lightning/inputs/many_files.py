"""Reading every file of a folder, where some may be unreadable."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from al_lightning.core.cache import Cache

_THREADS = min(os.cpu_count() or 1, 16)


def read_all(
    root: Path, names: Sequence[str], use: Callable[[int, Path], object], chunk: int = 256
) -> dict[str, str]:
    """Call `use` on each file, in threads, and return the reason for each that failed."""

    def attempt(rows: range) -> dict[str, str]:
        failures = {}
        for row in rows:
            try:
                names[row].encode()  # an id has to be valid text
                use(row, root / names[row])
            except Exception as error:  # decoders raise many kinds
                failures[names[row]] = str(error).replace(str(root / names[row]), names[row])
        return failures

    chunks = [range(len(names))[start : start + chunk] for start in range(0, len(names), chunk)]
    with warnings.catch_warnings(), ThreadPoolExecutor(_THREADS) as threads:
        warnings.filterwarnings("ignore", module="PIL")  # of sizes, which we limit, and metadata
        return {name: why for part in threads.map(attempt, chunks) for name, why in part.items()}


def read_changed(
    root: Path,
    names: Sequence[str],
    read: Callable[[Path], str],
    cache: Path | None,
    chunk: int = 256,
) -> tuple[dict[str, str], dict[str, str]]:
    """By name, what `read` says of each file, and why it failed on the others.

    Only files that the file system shows to be new or touched are read; `cache` has the rest.
    """
    memo, marks, failures = Cache(cache), {}, {}
    for name in names:
        try:
            stat = (root / name).stat()
        except OSError as error:
            failures[name] = str(error)
        else:
            mark = (name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            marks[name] = repr(mark).encode()
    known, found = memo.get(list(marks.values())), dict[bytes, bytes]()
    new = [name for name, mark in marks.items() if mark not in known]
    failures |= read_all(
        root, new, lambda row, path: found.update({marks[new[row]]: read(path).encode()}), chunk
    )
    memo.add(found.items())
    memo.write()
    known |= found
    return {name: known[mark].decode() for name, mark in marks.items() if mark in known}, failures
