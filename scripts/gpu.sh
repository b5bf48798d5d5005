#!/bin/sh
# Swaps faiss and ONNX Runtime for their GPU builds in the active environment, or in $PYTHON's.
set -eu
root=$(dirname "$0")/..
python=${PYTHON:-python}
fail() { echo "Error: $1" >&2; exit 1; }
pip() { "$python" -m pip "$@"; }
pinned() { pip "$@" -c "$root/constraints.txt" -c "$root/deploy/constraints-gpu.txt"; }

[ "$(uname -sm)" = "Linux x86_64" ] || fail "The GPU packages are for Linux on x86-64."
pip show -q intently 2>/dev/null ||
    fail "intently is not installed for $python. Activate its environment, or set PYTHON."

# Everything is fetched before anything is removed, so a failed download breaks nothing.
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
pinned download --no-deps --dest "$wheels" faiss-gpu onnxruntime-gpu
pinned install --find-links "$wheels" faiss-gpu 'onnxruntime-gpu[cuda,cudnn]'
# The two builds of each share a folder, so removing one damages the other.
pip uninstall -y faiss-cpu faiss-gpu onnxruntime onnxruntime-gpu
pip install --no-deps "$wheels"/*.whl

"$python" - <<'PYTHON'
from importlib.metadata import distributions

import faiss, onnxruntime

print(f"\nInstalled faiss-gpu {faiss.__version__} and onnxruntime-gpu {onnxruntime.__version__}.")
for torch in distributions(name="torch"):
    if torch.version.endswith("+cpu"):
        print("PyTorch is the CPU build. To train on the GPU:")
        print(f"  pip install 'torch==={torch.version.removesuffix('+cpu')}'")
PYTHON
