"""A simulated CUDA device, so that a machine with no GPU can run the code's GPU branches.

Every number stays on the CPU. A flag on a tensor's storage says that it is on `cuda:0`, and a
`TorchFunctionMode` raises the errors that CUDA raises when devices are mixed. It does not simulate
kernels, streams, pinned memory, NCCL, or anything inside the backward pass.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA = torch.device("cuda", 0)
# These accept tensors of two devices, and their result lies where their first argument does.
CROSS_DEVICE = {"copy_", "view_as", "expand_as"}
# torch itself calls these while it moves or copies a module.
INTERNAL = {"__set__", "__deepcopy__", "_has_compatible_shallow_copy_type", "_parse_to"}
# The operations of ours that CUDA's autocast runs in half precision, and those it runs in float32.
HALVED = {"linear", "conv2d", "matmul", "__matmul__", "einsum", "scaled_dot_product_attention"}
WIDENED = {"layer_norm", "softmax", "log_softmax", "exp", "log", "pow", "__pow__", "sum"}


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "simulated_gpu", False)


def put_on_gpu(value):
    for tensor in tensors_in(value):
        tensor.untyped_storage().simulated_gpu = True
    return value


def names_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def read_attribute(getter, tensor):
    name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
    if name == "grad" and is_on_gpu(tensor):
        return put_on_gpu(value)  # the backward pass made it, out of our sight
    on_gpu_values = {"device": CUDA, "is_cuda": True, "is_cpu": False}
    return on_gpu_values[name] if name in on_gpu_values and is_on_gpu(tensor) else value


def convert(tensor, *arguments, **options):
    """Simulate `Tensor.to`."""
    to_gpu, dtype = is_on_gpu(tensor), tensor.dtype
    for argument in (*arguments, options.get("device"), options.get("dtype")):
        if isinstance(argument, torch.Tensor):
            to_gpu, dtype = is_on_gpu(argument), argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif isinstance(argument, str | torch.device):
            to_gpu = names_gpu(argument)
    copy = options.get("copy", False) or to_gpu != is_on_gpu(tensor)
    layout = options.get("memory_format", torch.preserve_format)
    converted = tensor.to(dtype, copy=copy, memory_format=layout)
    return put_on_gpu(converted) if to_gpu else converted


def check_devices(name, arguments, operands):
    """Raise where CUDA would, for a call with at least one operand on the GPU."""
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert a cuda:0 tensor to numpy")
    if name in ("__getitem__", "__setitem__"):
        indexed, indices = arguments[0], [i for i in tensors_in(arguments[1]) if i.ndim]
        if not is_on_gpu(indexed) and any(map(is_on_gpu, indices)):
            raise RuntimeError("a cpu tensor cannot take cuda:0 indices")
        operands = [indexed, *tensors_in(arguments[2:])] if indices else []
    # A CPU tensor with no dimensions may join any operation.
    devices = {is_on_gpu(tensor) for tensor in operands if tensor.ndim or is_on_gpu(tensor)}
    if len(devices) > 1 and name not in CROSS_DEVICE | INTERNAL:
        raise RuntimeError(f"{name}: found tensors on both cuda:0 and cpu")


def autocast(name, inputs):
    if name not in HALVED | WIDENED or not torch.is_autocast_enabled("cuda"):
        return inputs
    dtype = torch.get_autocast_dtype("cuda") if name in HALVED else torch.float32
    return tree_map_only(
        torch.Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, inputs
    )


class SimulatedGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, dict(options or {})
        if name == "__get__":
            return read_attribute(function, arguments[0])
        if name in ("to", "type_as"):
            return convert(*arguments, **options)
        if name in ("cpu", "cuda"):
            return convert(arguments[0], name)

        operands = tensors_in((arguments, options))
        result_on_gpu = any(map(is_on_gpu, operands))
        if result_on_gpu:
            check_devices(name, arguments, operands)
            arguments, options = autocast(name, (arguments, options))
        if options.get("device") is not None:
            result_on_gpu = names_gpu(options["device"])
            if result_on_gpu:
                options["device"] = "cpu"
        elif name in CROSS_DEVICE:
            result_on_gpu = is_on_gpu(arguments[0])
        result = function(*arguments, **options)
        return put_on_gpu(result) if result_on_gpu else result


@contextmanager
def simulated_gpu(bfloat16):
    """Pretend that there is one GPU. Without `bfloat16`, training uses float16 and loss scaling."""
    driver = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_arch_list": [],
        "get_device_capability": (8, 0),
        "get_device_name": "simulated GPU",
        "is_bf16_supported": bfloat16,
        "is_current_stream_capturing": False,
    }
    stubs = {name: mock.Mock(return_value=answer) for name, answer in driver.items()}
    with mock.patch.multiple(torch.cuda, **stubs), SimulatedGpu():
        yield
