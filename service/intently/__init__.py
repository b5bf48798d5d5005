"""intently: self-hosted next-item recommendations. This package serves and never imports torch."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from intently.version import __version__ as __version__

__all__ = ["ApiError", "AsyncClient", "Client", "IntentlyError", "JobError", "UnreachableError"]
__all__ += ["Recommender", "train"]

# Before ONNX Runtime loads, or it reports on its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if sys.platform == "darwin":
    # The Mac wheels of torch, faiss and scikit-learn each bring an OpenMP runtime. The second to
    # start aborts the process unless that is allowed, and their pools of threads then crash it.
    # Each reads these once, as it starts.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
    os.environ.setdefault("OMP_NUM_THREADS", "1")

if TYPE_CHECKING:
    from intently.client import (
        ApiError,
        AsyncClient,
        Client,
        IntentlyError,
        JobError,
        UnreachableError,
    )
    from intently.notebook import Recommender, train
else:

    def __getattr__(name):
        """Every command imports this package, and should not wait for httpx and pydantic."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "notebook" if name in {"Recommender", "train"} else "client"
        return getattr(import_module(f"intently.{module}"), name)
