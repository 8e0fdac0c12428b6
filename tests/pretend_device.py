"""A device that is not the CPU, for machines that have none. It is torch's PrivateUse1, over CPU tensors.

Like CUDA, it refuses an operation on tensors of both devices. It can be set up only once, and never undone, so
`python pretend_device.py ARGUMENT...` runs pytest on it, in a process of its own.
"""

import sys

import pytest
import torch
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

NAME = "pretend"
aten = torch.ops.aten

_COPIES = {aten.copy_.default, aten._to_copy.default}
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(held.is_inference()):
            made = torch.Tensor._make_wrapper_subclass(cls, held.shape, **layout, device=f"{NAME}:0")
        made.held = held
        return made

    def __repr__(self):
        return f"pretend({self.held})"

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def tolist(self):
        return self.held.tolist()

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.held = other.held

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        options = options or {}
        tensors = _tensors([*arguments, *options.values()])
        # As on CUDA, a CPU scalar goes with anything, and CPU indices may index a tensor of the device.
        checked = _tensors(arguments[2:]) if operation in _INDEXING and isinstance(arguments[0], cls) else tensors
        if operation not in _COPIES and any(not isinstance(each, cls) and each.ndim for each in checked):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} found {NAME} and cpu")
        found = operation(*_on_cpu(arguments), **{name: _on_cpu(value) for name, value in options.items()})
        if str(options.get("device")) == "cpu" or (operation is aten.copy_.default and arguments[0].is_cpu):
            return found
        return _wrapped(found, {id(each.held): each for each in tensors if isinstance(each, cls)})


def _tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _on_cpu(value):
    if isinstance(value, list | tuple):
        return [_on_cpu(each) for each in value]
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.held if isinstance(value, Pretend) else value


def _wrapped(value, given):
    """An operation in place returns the tensor that it was given."""
    if isinstance(value, list | tuple):
        return type(value)([_wrapped(each, given) for each in value])
    if not isinstance(value, torch.Tensor):
        return value
    known = given.get(id(value))
    return known if known is not None and known.shape == value.shape else Pretend(value)


def _set_data(parameter, value):
    """On CUDA, this moves a CPU parameter to the device."""
    if isinstance(value, Pretend):
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(value.detach(), parameter.requires_grad))
    else:
        torch.Tensor.data.__set__(parameter, value)


class Backend(_DummyBackendModule):
    def synchronize(self, device=None):
        pass

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


def _making(operation):
    def make(*arguments, **options):
        return Pretend(operation(*arguments, **options | {"device": torch.device("cpu")}))

    return make


def install():
    _setup_privateuseone_for_python_backend(NAME, Backend())
    library = torch.library.Library("aten", "IMPL")
    for operation in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.start_step, aten.eye.m):
        library.impl(operation, _making(operation), "PrivateUse1")
    # `torch.tensor(..., device=...)` copies with Python's dispatch turned off.
    library.impl(
        aten._copy_from.default, lambda source, to, *_: (_on_cpu(to).copy_(_on_cpu(source)), to)[1], "PrivateUse1"
    )
    torch.__future__.set_swap_module_params_on_conversion(True)  # or moving a model would untie its weights
    torch.nn.Parameter.data = property(torch.Tensor.data.__get__, _set_data)
    torch.accelerator.synchronize = lambda device=None: None
    return library


if __name__ == "__main__":
    held_open = install()
    sys.exit(pytest.main(sys.argv[1:]))
