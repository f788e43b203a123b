"""Finds, on a CPU, the work that Apple's MPS could not do.

Every tensor is taken to be on the device, unless it came from `.cpu()`, was made with no
`device=`, or was computed from such tensors alone.
"""

import re
import traceback
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
import torchgen
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

import al_lightning

PACKAGE = str(Path(al_lightning.__file__).parent)


@cache
def _dispatch_table():
    text = (
        Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    ).read_text()
    entries = re.sub(r"#.*", "", text).split("\n- func: ")[1:]
    return {entry.partition("(")[0]: entry for entry in entries}


@cache
def has_kernel(name):
    entry = _dispatch_table().get(name, "")
    _, listed, backends = entry.partition("dispatch:")
    if re.search(r"\b(MPS|Composite(Ex|Im)plicitAutograd(NonFunctional)?)\b", backends):
        return True
    delegate = re.search(r"structured_delegate: (\S+)", entry)
    return has_kernel(delegate[1]) if delegate else not listed


def _tensors(*values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


class _Placement(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.hosted, self.on_host = WeakIdKeyDictionary(), True

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, given = kwargs or {}, _tensors(args, kwargs)
        if getattr(function, "__self__", None) is Tensor.is_mps:
            return args[0] not in self.hosted
        moves = any(isinstance(each, torch.device) for each in (*args, kwargs.get("device")))
        self.on_host = on_host = function is Tensor.cpu or (
            not moves and all(each in self.hosted for each in given)
        )
        result = function(*args, **kwargs)
        if function in (Tensor.cpu, Tensor.to) and on_host != (result in self.hosted):
            result = result.clone()  # or one tensor would be in both places
        if on_host:
            self.hosted.update(dict.fromkeys(_tensors(result), True))
        self.on_host = True  # for `from_numpy`, which does not come through here
        return result


class _Operations(TorchDispatchMode):
    def __init__(self, placement):
        super().__init__()
        self.placement, self.faults = placement, set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        on_host, result = self.placement.on_host, operation(*args, **(kwargs or {}))
        name = operation.name().removeprefix("aten::")
        if on_host and name == "lift_fresh":
            self.placement.hosted[result] = True
        if not on_host and not has_kernel(name):
            self.note(f"no kernel for {name}")
        if not on_host and any(each.dtype == torch.float64 for each in _tensors(result)):
            self.note("float64")
        return result

    def note(self, fault):
        ours = [frame for frame in traceback.extract_stack() if frame.filename.startswith(PACKAGE)]
        self.faults.add(f"{fault} at {ours[-1].filename}:{ours[-1].lineno}" if ours else fault)


@contextmanager
def as_on_mps():
    """Fails at the end of the block, with every fault and its line."""
    with _Placement() as placement, _Operations(placement) as operations:
        yield
    assert not operations.faults, "\n".join(sorted(operations.faults))
