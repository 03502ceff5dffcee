"""Saving and loading fitted models.

A model file is a zip archive. Its first member, `MANIFEST_NAME`, holds the format version and
the object table of `serialization`. The archive's comment, which is the last 64 bytes of the file,
is the hexadecimal SHA-256 digest of all preceding bytes.
"""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

import skda
from skda._display.files import write_atomically
from skda._persistence.classes import ClassResolver, UnsupportedFileError
from skda._persistence.foreign import (
    dump_foreign_objects,
    list_untrusted_types,
    load_foreign_objects,
)
from skda._persistence.serialization import (
    deserialize_objects,
    list_untrusted_classes,
    serialize_objects,
)

FORMAT_VERSION = 2
MANIFEST_NAME = "skda-model.json"
FOREIGN_NAME = "foreign.skops"
FORMAT_1_SIGNATURE = b'{"skda model": '


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator, or an adapted copy of one, to a file.

    The file holds arrays and JSON values, a format version and a checksum. It replaces `path`
    atomically. Objects from other libraries, such as a user's own `estimator`, are stored through
    skops, and only those depend on the versions of their libraries.

    Parameters
    ----------
    model : estimator
        The fitted estimator.
    path : str or path-like
        The file to write, by convention with the suffix ``.skda``.

    See Also
    --------
    load_model : Reads the file.
    """
    check_is_fitted(model)
    write_model_file(path, model, {})


def load_model(path: str | PathLike[str], *, trusted: Iterable[Any] = ()) -> Any:
    """Read a file that `save_model` or ``--save-model`` wrote, in this or an earlier release.

    Loading runs no code from the file. It creates only skda's own types, data containers, the
    types that skops trusts by default, and those in `trusted`.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    trusted : list of types, functions or their qualified names, default=()
        What else the file may contain, such as a subclass of `skda.base.Expert` or the parts of
        a user's own `estimator`. The error for a file that needs more lists the names.

    Returns
    -------
    model : estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is damaged, is from a later release, or holds a type that is not trusted.
    """
    return read_model_file(path, trusted)[0]


def write_model_file(path: str | PathLike[str], model: Any, metadata: dict[str, Any]) -> None:
    """Write `model` with `metadata`, which is a dict of JSON values."""
    table, members, foreign_objects, _ = serialize_objects(model)
    if foreign_objects:
        members[FOREIGN_NAME] = dump_foreign_objects(foreign_objects)
    manifest = {
        "format": FORMAT_VERSION,
        "skda": skda.__version__,
        "metadata": metadata,
        "objects": table,
    }
    content = json.dumps(manifest, allow_nan=False, separators=(",", ":")).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, member in ({MANIFEST_NAME: content} | members).items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
        archive.comment = bytes(64)
    body = buffer.getvalue()[:-64]
    write_atomically(path, body + _compute_checksum(body))


def read_model_file(
    path: str | PathLike[str], trusted: Iterable[Any] = ()
) -> tuple[Any, dict[str, Any]]:
    """Return the model and the metadata in a file of any format version."""
    resolver = ClassResolver(trusted)
    if not is_model_file(path):
        raise ValueError(
            f"{path} is not a model file. Pass one that save_model or --save-model wrote."
        )
    content = Path(path).read_bytes()
    try:
        if content.startswith(FORMAT_1_SIGNATURE):
            from skda._persistence.migration import read_format_1

            return read_format_1(content)
        return _read_archive(content, resolver)
    except (UnsupportedFileError, ImportError) as error:
        raise ValueError(f"Cannot load {path}. {error}") from error
    except Exception as error:  # Invalid content can fail in any constructor.
        raise ValueError(
            f"{path} is damaged ({error}). Copy the file again, or save the model again."
        ) from error


def is_model_file(path: str | PathLike[str]) -> bool:
    """Return whether a file starts like a model file of any format version."""
    with open(path, "rb") as file:
        head = file.read(64)
    # The name of a zip archive's first member follows a header of 30 bytes.
    return head.startswith(FORMAT_1_SIGNATURE) or head[30:].startswith(MANIFEST_NAME.encode())


def _read_archive(content: bytes, resolver: ClassResolver) -> tuple[Any, dict[str, Any]]:
    if _compute_checksum(content[:-64]) != content[-64:]:
        raise ValueError("its checksum does not match its content")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        manifest = json.loads(archive.read(MANIFEST_NAME))
        is_newer = _parse_release(manifest["skda"]) > _parse_release(skda.__version__)
        if is_newer or manifest["format"] != FORMAT_VERSION:
            raise UnsupportedFileError(
                f"It was saved by skda {manifest['skda']} in format {manifest['format']}, and "
                f"this is skda {skda.__version__}. Upgrade skda."
            )
        table = manifest["objects"]
        foreign = archive.read(FOREIGN_NAME) if FOREIGN_NAME in archive.namelist() else None
        untrusted = list_untrusted_classes(table, resolver)
        untrusted |= list_untrusted_types(foreign) - resolver.trusted.keys() if foreign else set()
        if untrusted:
            raise UnsupportedFileError(
                "It holds types that are not trusted by default. If you trust the file and these "
                f"types, call load_model with trusted={sorted(untrusted)}."
            )
        foreign_objects = load_foreign_objects(foreign, resolver.trusted) if foreign else []
        model = deserialize_objects(table, archive.read, foreign_objects, resolver)
    return model, manifest["metadata"]


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _parse_release(version: str) -> list[int]:
    """Return the major and minor version. A patch release does not change what models store."""
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
