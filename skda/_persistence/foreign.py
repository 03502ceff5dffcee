"""Storing objects of other libraries through skops, which is slow to import."""

from collections.abc import Iterable
from typing import Any


def dump_foreign_objects(objects: list[Any]) -> bytes:
    """Return `objects` in skops' format, after checking that skops can read them back."""
    import skops.io

    try:
        content = skops.io.dumps(objects)
        load_foreign_objects(content, list_untrusted_types(content))
    except Exception as error:
        names = ", ".join(sorted({type(item).__name__ for item in objects}))
        raise TypeError(
            f"Cannot save the model, because skops cannot store its {names} ({error}). Replace "
            "lambdas and local definitions by module-level ones, or save the model with joblib."
        ) from error
    return content


def list_untrusted_types(content: bytes) -> set[str]:
    import skops.io

    return set(skops.io.get_untrusted_types(data=content))


def load_foreign_objects(content: bytes, trusted: Iterable[str]) -> list[Any]:
    import skops.io

    return skops.io.loads(content, trusted=list(trusted))
