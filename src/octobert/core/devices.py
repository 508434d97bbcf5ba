"""Choosing the device that a model runs on, and describing it."""

import os
import platform
import re

import torch

from octobert.core.errors import InputError

CPU = torch.device("cpu")


def choose_device(device: str) -> torch.device:
    """Return the device that `auto`, `cpu` or `cuda` means for this process."""
    gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if device != "cpu" and torch.cuda.is_available() and _has_kernels(gpu):
        return gpu
    if device == "cuda":
        raise InputError(
            "--device or runtime.device is cuda, but torch finds no GPU that it can use"
        )
    return torch.device("cpu")


def _has_kernels(gpu: torch.device) -> bool:
    """Say whether torch was built for this card's generation, or has PTX for an earlier card."""
    major, minor = torch.cuda.get_device_capability(gpu)
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        int(version) <= 10 * major + minor and (kind == "compute" or int(version) // 10 == major)
        for kind, version in built
    )


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, {torch.backends.cpu.get_cpu_capability()}"
