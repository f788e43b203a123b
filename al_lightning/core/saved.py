"""Checkpoints and models on disk, any of which may be damaged."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from al_lightning.core.files import whole_file


class DamagedFile(ValueError):
    """A file that we wrote is no longer whole."""


def save(content: Any, path: Path) -> None:
    with whole_file(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch's word for a full disk
            raise OSError(f"Cannot write {path}: {error.__context__ or error}") from error


def load(path: Path, device: torch.device | str = "cpu", weights_only: bool = True) -> Any:
    with path.open("rb") as file:
        try:
            whole = zipfile.ZipFile(file).testzip() is None  # torch itself checks no checksums
        except Exception:  # a broken archive can fail in any way
            whole = False
    if not whole:
        raise DamagedFile(f"{path} is damaged.")
    try:
        return torch.load(path, device, weights_only=weights_only)
    except Exception as error:  # and so can a pickle
        raise DamagedFile(f"{path} cannot be loaded: {error}") from error
