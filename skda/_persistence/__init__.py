"""Model files: a versioned, checksummed format that holds no code."""

from skda._persistence.model_file import (
    is_model_file,
    load_model,
    read_model_file,
    save_model,
    write_model_file,
)

__all__ = ["is_model_file", "load_model", "read_model_file", "save_model", "write_model_file"]
