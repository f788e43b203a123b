"""Base classes that a Trainer accepts under either of Lightning's import names.

`pytorch_lightning` and `lightning.pytorch` are separate copies of one library, and what is
installed does not tell which one a program uses. With both present we inherit from both.
"""

import inspect
from importlib import import_module, metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["Callback", "LightningDataModule", "LightningModule", "announce", "namespace_of", "pl"]

_OLDEST = (2, 6)


def _supported_namespaces() -> list[ModuleType]:
    versions = {}
    for package, name in [
        ("pytorch-lightning", "pytorch_lightning"),
        ("lightning", "lightning.pytorch"),
    ]:
        try:
            versions[name] = tuple(map(int, metadata.version(package).split(".")[:2]))
        except metadata.PackageNotFoundError:
            continue
    supported = [import_module(name) for name, version in versions.items() if version >= _OLDEST]
    if not supported:
        raise ImportError(
            "al_lightning needs Lightning 2.6 or later: run `pip install -U pytorch-lightning`, "
            "or `pip install -U lightning` if another package holds that one back."
        )
    return supported


_NAMESPACES = _supported_namespaces()


def namespace_of(trainer: Any) -> Any:
    """The Lightning package that this Trainer comes from; the first one for any other object."""
    return next((ns for ns in _NAMESPACES if isinstance(trainer, ns.Trainer)), _NAMESPACES[0])


class _InheritedFromTrainersOwn:
    """Resolves a method to the version in the attached Trainer's package.

    Lightning finds overrides by comparing code objects, so a method inherited from the other
    package would pass for one that the user wrote.
    """

    def __init__(self, base: str, method: str) -> None:
        self.base, self.method = base, method

    def __get__(self, instance: Any, owner: type) -> Any:
        try:
            namespace = namespace_of(getattr(instance, "trainer", None))
        except RuntimeError:  # a module that no Trainer has had yet
            namespace = namespace_of(None)
        return getattr(getattr(namespace, self.base), self.method).__get__(instance, owner)


def _joint_base(name: str) -> type:
    bases = tuple(getattr(namespace, name) for namespace in _NAMESPACES)
    if len(bases) == 1:
        return bases[0]
    members: dict[str, Any] = {"__module__": __name__}
    for method in dir(bases[0]):
        # save_hyperparameters inspects its caller's frame, and is never checked for overrides.
        if name == "Callback" or method.startswith("_") or method == "save_hyperparameters":
            continue
        first, second = (inspect.getattr_static(base, method, None) for base in bases)
        if inspect.isfunction(first) and inspect.isfunction(second) and first is not second:
            members[method] = _InheritedFromTrainersOwn(name, method)
    return type(name, bases, members)


if TYPE_CHECKING:
    # Where `lightning` is not installed, its classes count as Any.
    import lightning.pytorch as unified  # type: ignore[import-not-found, unused-ignore]
    import pytorch_lightning as pl

    class Callback(pl.Callback, unified.Callback): ...  # type: ignore[misc]

    # The members whose types name their own package are declared again. Otherwise each subclass
    # with a second base would be told that they clash.
    class LightningDataModule(pl.LightningDataModule, unified.LightningDataModule):
        trainer: Any
        hparams_initial: Any
        from_datasets: Any

    class LightningModule(pl.LightningModule, unified.LightningModule):
        trainer: Any
        fabric: Any
        logger: Any
        loggers: Any
        hparams_initial: Any
        configure_callbacks: Any
        configure_optimizers: Any
        optimizers: Any
        optimizer_step: Any
        toggle_optimizer: Any
        toggled_optimizer: Any
        untoggle_optimizer: Any
        _trainer: Any
        _fabric: Any
        _fabric_optimizers: Any

else:
    pl = _NAMESPACES[0]
    Callback = _joint_base("Callback")
    LightningDataModule = _joint_base("LightningDataModule")
    LightningModule = _joint_base("LightningModule")


def announce(trainer: Any, message: str) -> None:
    """Tell the user, once among all ranks, through Lightning's own log."""
    namespace_of(trainer).utilities.rank_zero_info(message)
