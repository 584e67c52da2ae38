"""As much of Paddle as says what it was built with and opens cuDNN."""

import ctypes
from types import SimpleNamespace

__version__ = "2.6.2"
version = SimpleNamespace(cuda=lambda: "11.8", cudnn=lambda: "BUILT_WITH")


def is_compiled_with_cuda() -> bool:
    return True


def get_cudnn_version() -> int:
    try:
        return int(ctypes.CDLL("libcudnn.so").cudnnGetVersion())
    except OSError:
        return 0
