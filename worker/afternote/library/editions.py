"""Keeps built libraries ("editions") on disk. `build` writes and switches them, and `Library` reads them.

    library/current                 names the edition in use; replaced in one step
    library/EDITION/manifest.json   the format; whoever uses the edition holds a shared lock on this file
    library/EDITION/pages.json      the pages and rules of each source
    library/EDITION/mesh.json
    library/EDITION/VERSION/        the search index and the lexicon, which can be made again

An edition is named by a digest of what its sources gave, and never changes.
"""

import fcntl
import os
import shutil
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from afternote.errors import PermanentError
from afternote.library.overlay import Rule
from afternote.library.records import Descriptor, PageRecord

FORMAT = 1
T = TypeVar("T")

# In order of authority over a page's title.
Kind = Literal["topics", "index", "list", "links", "gone"]


class SourceFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """The pages or rules that one file or download gave."""

    kind: Kind
    name: str
    entries: tuple[PageRecord, ...]
    rules: tuple[Rule, ...] = ()


class Manifest(msgspec.Struct, frozen=True):
    format: int


class Edition:
    """One built library. It is not pruned while this object lives, here or in a forked child."""

    def __init__(self, path: Path) -> None:
        self.path = path
        lock = os.open(path / "manifest.json", os.O_RDONLY)
        weakref.finalize(self, os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
        if (found := self._read("manifest.json", Manifest).format) != FORMAT:
            raise _unusable(path, f"it has format {found}, and this release reads format {FORMAT}")

    def sources(self) -> list[SourceFile]:
        return self._read("pages.json", list[SourceFile])

    def descriptors(self) -> list[Descriptor]:
        return self._read("mesh.json", list[Descriptor])

    def _read(self, name: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode((self.path / name).read_bytes(), type=shape)
        except (OSError, ValueError) as error:
            raise _unusable(self.path, error) from None


class Editions:
    """The editions under one home."""

    def __init__(self, home: Path) -> None:
        self.root = home / "library"
        self._pointer = self.root / "current"

    def current_name(self) -> str | None:
        try:
            with self._pointer.open("rb", buffering=0) as pointer:
                return os.fsdecode(pointer.read(100).strip())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _unusable(self.root, error) from None

    def current(self) -> Edition | None:
        while (name := self.current_name()) is not None:
            try:
                return Edition(self.root / name)
            except (OSError, PermanentError) as error:
                if self.current_name() != name:  # it was switched and pruned as we opened it
                    continue
                raise error if isinstance(error, PermanentError) else _unusable(self.root, error) from None
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other build. The methods below need this lock."""
        self.root.mkdir(parents=True, exist_ok=True)
        with _exclusive(self.root / ".lock"):
            yield

    def write(self, sources: Sequence[SourceFile], descriptors: Sequence[Descriptor]) -> Edition:
        parts = {"pages.json": sources, "mesh.json": descriptors, "manifest.json": Manifest(FORMAT)}
        files = {name: msgspec.json.encode(part) for name, part in parts.items()}
        path = self.root / sha256(b"".join(files.values())).hexdigest()[:16]
        path.mkdir(exist_ok=True)
        for name, content in files.items():
            _write_file(path / name, content)
        _flush(path)
        return Edition(path)

    def switch_to(self, edition: Edition) -> None:
        # Not a symlink, which backups and copies often follow or drop.
        _write_file(self._pointer, edition.path.name.encode())
        _flush(self.root)

    def prune(self, forget: Callable[[str], None]) -> None:
        """Delete the editions that nothing uses, after calling `forget` with each of their versions."""
        for path in self.root.glob("[0-9a-f]" * 16):
            if path.name == self.current_name():
                continue
            with suppress(BlockingIOError), _exclusive(path / "manifest.json", wait=False):
                for version in filter(Path.is_dir, path.iterdir()):
                    forget(version.name)
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _exclusive(path: Path, *, wait: bool = True) -> Iterator[None]:
    with path.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not do, if a child was forked meanwhile


def _write_file(path: Path, content: bytes) -> None:
    if path.exists() and path.read_bytes() == content:  # readers may hold a lock on it
        return
    draft = path.with_suffix(".draft")
    draft.write_bytes(content)
    _flush(draft)
    draft.replace(path)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unusable(path: Path, cause: object) -> PermanentError:
    return PermanentError(
        f"cannot use the library in {path}: {cause}. Make a new one with `afternote library build --fresh DIR`"
        " or `afternote library sync --fresh`"
    )
