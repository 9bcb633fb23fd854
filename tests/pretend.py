"""A second device that needs no hardware, and is as strict as a GPU.

Its tensors are the CPU's, marked by their storage, and say that they are on `cpu:1`. Like CUDA it refuses to mix them
with others or to give them to NumPy, and like MPS it has no float64. It lists each time that the host would wait.
"""

import traceback

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

DEVICE = torch.device("cpu", 1)
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
MIXING = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "backward"}
READING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "bincount", "equal"}
WRITING = {"tensor", "as_tensor", "new_tensor"}


def storage(tensor):
    return tensor if tensor.is_mkldnn else tensor.untyped_storage()


class Pretend(TorchFunctionMode):
    """`fits` is told each operation's name and result, and says whether the device has room for it."""

    def __init__(self, fits=lambda name, result: True):
        super().__init__()
        self.fits, self.storages, self.waits = fits, WeakIdKeyDictionary(), []

    def holds(self, tensor):
        return storage(tensor) in self.storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        tensors = [x for x in tree_leaves([list(args), kwargs]) if isinstance(x, Tensor)]
        with torch._C.DisableTorchFunctionSubclass():
            inside, others = ([x for x in tensors if self.holds(x) == here] for here in (True, False))
        if name == "__get__" and func.__self__.__name__ == "device" and inside:
            return DEVICE
        if name in ("to", "cpu", "type_as") or (name in WRITING and tensors):
            return self._move(func, name, args, kwargs, inside)
        if not inside and not self._names_it(kwargs.get("device")):
            return func(*args, **kwargs)
        self._check(name, args, kwargs, inside, others)
        result = func(*args, **kwargs)
        if name in MIXING or (kwargs.get("device") is not None and not self._names_it(kwargs["device"])):
            return result
        return self._keep(name, result)

    def _check(self, name, args, kwargs, inside, others):
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the device was given to NumPy")
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} drew on the device with the CPU's generator")
        if name in INDEXING:
            if args[0] is not inside[0]:
                raise RuntimeError("a tensor on the CPU was indexed by, or filled from, one on the device")
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            plain = [i for i in index if not isinstance(i, int | slice | type(...) | type(None))]
            if any(not any(i is x for x in inside) or i.dtype == torch.bool for i in plain):
                self._wait(name)
        elif name not in MIXING and any(x.ndim for x in others):
            raise RuntimeError(f"tensors of two devices met in {name}")
        if name in READING | WRITING or (name == "copy_" and others):
            self._wait(name)

    def _move(self, func, name, args, kwargs, inside):
        was = bool(inside) and inside[0] is args[0]
        goal = next((x for x in [*args[1:], kwargs.get("device")] if isinstance(x, Tensor | torch.device | str)), None)
        if isinstance(goal, Tensor):
            will = any(goal is x for x in inside)
        else:
            will = name != "cpu" and (was if goal is None else self._names_it(goal))
        if was == will:
            args = [x if not self._names_it(x) else torch.device("cpu") for x in args]
            result = func(*args, **kwargs | ({"device": "cpu"} if self._names_it(kwargs.get("device")) else {}))
        else:
            self._wait(name)
            result = func(*args, **kwargs).clone()
        return self._keep(name, result) if will else result

    def _keep(self, name, result):
        with torch._C.DisableTorchFunctionSubclass():
            for tensor in (x for x in tree_leaves(result) if isinstance(x, Tensor)):
                if tensor.dtype == torch.float64:
                    raise TypeError(f"{name} made a float64 tensor on the device")
                if not self.fits(name, tensor):
                    raise torch.OutOfMemoryError("The pretend device is out of memory.")
                self.storages[storage(tensor)] = True
        return result

    def _names_it(self, device):
        return isinstance(device, torch.device | str) and torch.device(device) == DEVICE

    def _wait(self, name):
        places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_stack(limit=8)]
        self.waits.append((name, next(place for place in reversed(places) if __file__ not in place)))
