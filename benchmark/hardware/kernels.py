"""The kernels of matrix products and attention."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

AttentionKernel = Literal["math", "fused"]

CPU = dict(torch.cpu.get_capabilities()) if hasattr(torch.cpu, "get_capabilities") else {}

_CPU_HAS_BF16 = any(CPU.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
# It gains by AVX-512, which the default BLAS leaves unused on AMD. With AVX2 alone it is a sixth slower.
_USES_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_MIN_WEIGHTS = 2**16  # below this, setting up a product costs more than it saves
_MANY_ROWS = 512  # on fewer, the default BLAS is the faster at a weight's gradient
_MATMUL_BACKENDS: tuple[Any, ...] = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
MAX_PACKED_WEIGHTS, _USUAL_ROWS = 2**27, 32

_packed: dict[int, torch.Tensor] = {}  # by the id of the weight


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and _CPU_HAS_BF16


def _emulates_bf16(device: torch.device) -> bool:
    """CUDA has products in bf16 on every GPU, and asking which it is would cost more than starting one."""
    return device.type != "cuda" and not has_fast_bf16(device)


def suits_onednn(weight: torch.Tensor) -> bool:
    """On the few rows of an update or of decoding, oneDNN is up to twice as fast as the default BLAS."""
    return _USES_ONEDNN and weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= _MIN_WEIGHTS


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """`inputs @ weight.T + bias`, without a gradient."""
    if weight.dtype == torch.bfloat16 and _emulates_bf16(weight.device):
        # The same numbers, many times as fast as torch's own bf16 on such a device.
        return linear(inputs.float(), weight.float(), bias).bfloat16()
    if suits_onednn(weight):
        weight = _packed.get(id(weight), weight)
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    return torch.nn.functional.linear(inputs, weight, bias)


@contextmanager
def packed_weights(model: torch.nn.Module) -> Iterator[None]:
    """Lays unchanging weights out for oneDNN once, where it would do so anew for every product."""
    room = MAX_PACKED_WEIGHTS
    try:
        for layer in model.modules():
            if type(layer) is torch.nn.Linear and suits_onednn(layer.weight) and layer.weight.numel() <= room:
                _packed[id(layer.weight)] = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_ROWS)
                room -= layer.weight.numel()
        yield
    finally:
        _packed.clear()


def weight_gradient(gradient: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """`gradient.T @ inputs`"""
    if gradient.dtype == torch.bfloat16 and _emulates_bf16(gradient.device):
        return (gradient.float().T @ inputs.float()).bfloat16()
    if len(inputs) >= _MANY_ROWS and suits_onednn(gradient):
        return linear(inputs.T, gradient.T).T.contiguous()
    return gradient.T @ inputs


def allows_tf32() -> bool:
    """Whether torch may round the inputs of an fp32 product, as a caller's program can have asked."""
    return any(backend.fp32_precision in ("tf32", "bf16") for backend in _MATMUL_BACKENDS)


@contextmanager
def true_fp32() -> Iterator[None]:
    if not allows_tf32():
        yield
        return
    # torch has two settings for this, and fails if they disagree.
    before = [backend.fp32_precision for backend in _MATMUL_BACKENDS]
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("medium" if "bf16" in before else "high")
        for backend, precision in zip(_MATMUL_BACKENDS, before, strict=True):
            backend.fp32_precision = precision


def attention_kernel(name: AttentionKernel) -> AbstractContextManager[object]:
    """`fused` leaves the choice to torch: flash attention on a CPU, and the memory-efficient kernel on CUDA."""
    return sdpa_kernel(SDPBackend.MATH) if name == "math" else nullcontext()


def kernel_names(device: torch.device, is_mixed: bool) -> str:
    if device.type == "cpu":
        blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
        names = ["onednn"] * _USES_ONEDNN + [blas[1] if blas else "blas"]
        name = f"{' and '.join(names)}, {torch.backends.cpu.get_cpu_capability().lower()}"
    else:
        name = {"cuda": "rocblas" if torch.version.hip else "cublas"}.get(device.type, device.type)
    return f"{name}, bf16 emulated" if is_mixed and _emulates_bf16(device) else name


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_linear = func is torch.nn.functional.linear and len(args) == 3
        if is_linear and args[0].dtype == torch.float32 and suits_onednn(args[1]):
            return linear(*args)
        return func(*args, **(kwargs or {}))


def inference_kernels(largest_weight: torch.Tensor) -> AbstractContextManager[object]:
    """Gives a pass that needs no gradient the kernels of `linear`."""
    return _OneDnnLinear() if suits_onednn(largest_weight) and not torch.is_grad_enabled() else nullcontext()
