"""Reads and writes .tenon files, which docs/command-line.md describes."""

import re
import struct
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from google.protobuf.message import DecodeError

from tenon._api import Message, v1
from tenon._blobs import Blobs, Bytes, read_file, replacing
from tenon._errors import InputError, blaming_files

_VERSION = 1
# What comes before each entry of a ZIP file. It ends with the sizes of the two fields after it.
_ENTRY_HEADER = struct.Struct("<26xHH")


def write_artifact(
    path: Path, artifact: Message, manifest: Message, chunks: Callable[[Message], Iterable[bytes]]
) -> None:
    named = [device.library for device in manifest.devices]
    named += [constant.blob for constant in manifest.program.constants]
    blobs = {blob.digest: blob for blob in named if blob.digest}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(
            zipfile.ZipInfo("tenon"), f"tenon artifact {_VERSION}\n{artifact.digest}\n"
        )
        for blob in [artifact, *(blobs[digest] for digest in sorted(blobs))]:
            entry = zipfile.ZipInfo(f"blobs/{blob.digest}")
            entry.file_size = blob.size  # It decides whether the entry needs ZIP64.
            with archive.open(entry, "w") as contents:
                contents.writelines(chunks(blob))


def read_artifact(path: Path, blobs: Blobs) -> Message:
    """Returns the BlobRef of the manifest."""
    try:
        with blaming_files(), zipfile.ZipFile(path) as archive:
            index = re.match(rb"tenon artifact (\d+)\n(\w*)", archive.read("tenon"))
            if index is None:
                raise InputError(f"{path}: the file is corrupt: its index is malformed")
            if int(index[1]) > _VERSION:
                raise InputError(
                    f"{path}: the file has version {int(index[1])}, and this client reads up to "
                    f"{_VERSION}; upgrade it, or compile the model again"
                )
            whole = read_file(path)
            for name in archive.namelist():
                digest = name.removeprefix("blobs/")
                if digest != name and blobs.add(_entry(archive, name, whole)).digest != digest:
                    raise InputError(f"{path}: the file is corrupt: {name} fails its checksum")
            digest = index[2].decode()
            return v1.BlobRef(digest=digest, size=len(blobs[digest]))
    except (zipfile.BadZipFile, KeyError, EOFError, NotImplementedError, struct.error) as error:
        raise InputError(f"{path}: the file is corrupt, or is no Tenon artifact") from error


def _entry(archive: zipfile.ZipFile, name: str, whole: memoryview) -> Bytes:
    """A model keeps its blobs, so they stay in the file unless they are compressed."""
    entry = archive.getinfo(name)
    if entry.compress_type != zipfile.ZIP_STORED:
        return archive.read(entry)
    fields = sum(_ENTRY_HEADER.unpack_from(whole, entry.header_offset))
    start = entry.header_offset + _ENTRY_HEADER.size + fields
    return whole[start : start + entry.file_size]


def gpu_source(library: bytes) -> str:
    """Returns the source of a GpuLibrary's kernels, such as their PTX, as one module."""
    try:
        kernels = v1.GpuLibrary.FromString(library).kernels
    except DecodeError as error:
        raise InputError("the artifact's GPU code is corrupt") from error
    parts = [
        (kernel.for_sm_90a.source or kernel.source).rpartition("\n.address_size 64\n")
        for kernel in kernels
    ]
    # As `tenon compile --emit` does, it takes the form for sm_90a of a kernel that has one.
    special = [
        part for part, kernel in zip(parts, kernels, strict=True) if kernel.for_sm_90a.source
    ]
    header = "".join((special + parts)[0][:2]) if parts else ""
    return header + "".join(entries for *_, entries in parts)
