"""Write a file so that a reader finds the old one or the new one, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside ``path``, and move it into place if the block succeeds.

    The temporary file exists, is empty and has the target's suffix. A symbolic link is followed, and a
    file that is replaced keeps its permissions. A device or a pipe is yielded itself.
    """
    given = Path(path)
    if given.exists() and not given.is_file():
        yield given
        return
    target = Path(os.path.realpath(given))
    temporary = target.with_name(f".ogive-{secrets.token_hex(6)}{given.suffix}")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise
        raise OSError(error.errno, error.strerror, str(given)) from None  # the name that the user knows
    finally:
        with suppress(OSError):
            temporary.unlink()
