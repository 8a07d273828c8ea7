"""Bytes that travel by their digests, and the files that hold them."""

import hashlib
import mmap
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tenon._api import Message, v1
from tenon._errors import InputError, blaming_files

FilePath: TypeAlias = str | os.PathLike[str]
Bytes: TypeAlias = bytes | memoryview

# A copy outlasts any change to its file, and holds no descriptor open. A mapping takes no memory.
_COPIED_BYTES = 8 << 20


class Blobs(dict[str, Bytes]):
    """What a job may need to upload, by digest."""

    def add(self, data: Bytes) -> Message:
        """Returns the BlobRef that names the bytes."""
        digest = hashlib.sha256(data).hexdigest()
        self[digest] = data
        return v1.BlobRef(digest=digest, size=len(data))


def read_file(path: Path) -> memoryview:
    """Copies a small file, and maps a large one, which may be larger than memory."""
    with blaming_files(), path.open("rb") as file:
        if os.fstat(file.fileno()).st_size <= _COPIED_BYTES:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def is_cut_short(data: Bytes) -> bool:
    """Whether it is mapped from a file that has since shrunk. To read it would end the process."""
    owner = data.obj if isinstance(data, memoryview) else None
    return isinstance(owner, mmap.mmap) and owner.size() < len(owner)


def _copy_permissions(old: Path, new: Path) -> None:
    shutil.copystat(old, new)  # With any access list.
    os.utime(new)
    if (group := old.stat().st_gid) == new.stat().st_gid:
        return
    try:
        os.chown(new, -1, group)
    except PermissionError:
        new.chmod(new.stat().st_mode & ~stat.S_IRWXG)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of what `path` leads to, only once it is whole.

    It has the permissions of a file that is there, so that it lets in no new reader.
    """
    target = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tenon-") as folder:
            part = Path(folder, "part")
            with part.open("wb") as file:
                yield file
            if target.exists():
                _copy_permissions(target, part)
            part.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
