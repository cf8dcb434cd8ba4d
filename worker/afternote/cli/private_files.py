"""Writes the commands' files that hold patient data. Each is readable by its owner alone."""

import os
from pathlib import Path

from afternote.errors import PermanentError


def create_private(file: Path, content: bytes) -> None:
    """Readable by its owner alone. It never replaces a file, which may be a sheet that someone has marked."""
    try:
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
            out.write(content)
    except FileExistsError:
        raise PermanentError(f"{file} already exists: choose another name") from None
    except OSError as error:
        raise PermanentError(f"cannot write {file}: {error.strerror}") from None


def replace_private(file: Path, content: bytes, *, made_from: Path) -> None:
    """For output that can be made again. It replaces any file but the note that it was made from."""
    try:
        if file.exists() and file.samefile(made_from):
            raise PermanentError("the output would replace the note itself; give another file")
        file.touch(mode=0o600)
        if file.is_file():  # and not a device, such as /dev/stdout
            file.chmod(0o600)
        file.write_bytes(content)
    except OSError as error:
        raise PermanentError(f"cannot write {file}: {error.strerror}") from None
