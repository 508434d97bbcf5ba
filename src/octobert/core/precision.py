"""Choosing the floating-point type for training, and for the frozen encoders' cached features.

Answers to single questions never use this. They are always computed in float32.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def has_bfloat16() -> bool:
    """Say whether this processor has bfloat16 instructions, and torch may use them.

    Other processors emulate bfloat16, which is slower than float32. torch's own variable
    `ATEN_CPU_CAPABILITY=avx2` makes a processor count as one of those.
    """
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and _has("avx512_bf16")


def _has(instructions: str) -> bool:
    known = hasattr(torch.cpu, "get_capabilities")  # not in torch 2.11
    return known and bool(torch.cpu.get_capabilities().get(instructions))


def training_precision(setting: str, device: torch.device) -> torch.dtype:
    """Resolve `training.precision`. `auto` is bfloat16 wherever the hardware has it."""
    if setting != "auto":
        return getattr(torch, setting)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if has_bfloat16() else torch.float32


def feature_precision(setting: str, device: torch.device) -> torch.dtype:
    """Return the precision in which features are cached. A GPU is quick enough in float32."""
    is_quicker = device.type == "cpu" and has_bfloat16()
    return torch.bfloat16 if is_quicker and setting in ("auto", "bfloat16") else torch.float32


def computing_in(precision: torch.dtype, device: torch.device) -> torch.autocast:
    """Return a context in which matrix products and convolutions have this precision."""
    return torch.autocast(device.type, precision, enabled=precision != torch.float32)


@contextmanager
def fast_products(device: torch.device, precision: torch.dtype = torch.float32) -> Iterator[None]:
    """Let the library oneDNN multiply float32 matrices, which doubles the speed on recent AMD CPUs.

    torch hands a product to oneDNN only if we allow its inputs to be rounded to bfloat16. We allow
    that only on processors where oneDNN does not take up the offer. On any other device, and in
    any other precision, this does nothing.
    """
    with ExitStack() as settings:
        if device.type == "cpu" and precision == torch.float32 and _onednn_keeps_float32():
            settings.enter_context(_rounding_allowed())
            # Fused attention makes many tiny products, and oneDNN is slow to start each one.
            settings.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


@cache
def _onednn_keeps_float32() -> bool:
    if not _has("avx512_bf16") or _has("amx_bf16"):  # it would round for Intel's matrix unit, AMX
        return False
    fine = torch.full((128, 128), 1 + 2**-20, dtype=torch.float32, device="cpu")
    with _rounding_allowed(), torch.autocast("cpu", enabled=False):
        return torch.equal(fine @ torch.eye(128).to(fine), fine)  # bfloat16 would round it to 1


@contextmanager
def _rounding_allowed() -> Iterator[None]:
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = products.fp32_precision
    products.fp32_precision = "bf16"
    try:
        yield
    finally:
        products.fp32_precision = before


def name_of(precision: torch.dtype) -> str:
    return str(precision).removeprefix("torch.")
