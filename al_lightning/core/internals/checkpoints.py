"""Making checkpoints, and choosing the one that a fit starts from."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from al_lightning.core.internals.patching import Patch, wrapped
from al_lightning.core.namespaces import namespace_of


def whole_checkpoint(trainer: Any) -> dict[str, Any]:
    """Every rank must call it. No `CheckpointIO` plugin is involved, so none can delay it."""
    return trainer._checkpoint_connector.dump_checkpoint(False)


def resume_from(trainer: Any, choose: Callable[[str | None], dict[str, Any] | None]) -> Patch:
    """From `setup`, have the fit restore what `choose` returns, unless it was given a `ckpt_path`.

    `choose` gets the file that Lightning would have taken by itself, if there is one.
    """
    connector = trainer._checkpoint_connector

    def resume_start(original: Any, path: Any = None, *arguments: Any, **options: Any) -> None:
        if path and not _is_found_by_lightning(trainer, str(path)):
            original(path, *arguments, **options)
        else:
            original(None)
            connector._loaded_checkpoint = choose(path and str(path)) or {}

    return wrapped(connector, "resume_start", resume_start)


def _is_found_by_lightning(trainer: Any, path: str) -> bool:
    """After a SLURM requeue; or with `OnExceptionCheckpoint`, its file or a later `last.ckpt`."""
    lightning = namespace_of(trainer)
    savers = [
        c for c in trainer.callbacks if isinstance(c, lightning.callbacks.OnExceptionCheckpoint)
    ]
    if savers and (Path(path).name.startswith("last") or path in (c.ckpt_path for c in savers)):
        return True
    on_slurm = import_module(f"{lightning.__name__}.plugins.environments").SLURMEnvironment.detect()
    return on_slurm and path == trainer._checkpoint_connector._hpc_resume_path
