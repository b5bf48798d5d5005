#!/bin/sh
# What `make` needs before it can run anything: `setup.sh python`, `tools`, `redis` or `chromium`.
set -eu
cd "$(dirname "$0")/.."
has() { command -v "$1" >/dev/null 2>&1; }
fail() { echo "$1" >&2; exit 1; }
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
has_apt() { has apt-get && has "${sudo:-apt-get}"; }

install_with_apt() {
    echo "$1 is missing. Installing it with: ${sudo:+sudo }apt-get install $1"
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
}

# ONNX Runtime has no build for a later Python than the one in .python-version.
find_python() {
    version=$(cat .python-version)
    for python in ${PYTHON:-python$version python3}; do
        "$python" -V 2>/dev/null | grep -qF "Python $version." && return
    done
    fail "intently needs Python $version. Install it, or name it: make PYTHON=/path/to/python"
}

# PyPI's Linux build of torch brings 3 GB of CUDA libraries, so without a GPU try the CPU build.
install_cpu_torch() {
    torch="$(grep '^torch==' constraints.txt)+cpu"
    .venv/bin/pip install -q --no-deps "$torch" 2>/dev/null ||
        .venv/bin/pip install -q --no-deps --retries 1 --timeout 15 "$torch" \
            --index-url https://download.pytorch.org/whl/cpu 2>/dev/null ||
        echo "The CPU build of torch cannot be had here; taking the usual one."
}

set_up_python() {
    find_python
    echo "Installing intently and its pinned dependencies into .venv. This happens once."
    .venv/bin/pip -V 2>/dev/null | grep -qF "(python $version)" || "$python" -m venv --clear .venv ||
        fail "Python cannot make a virtual environment. Try: sudo apt-get install python3-venv"
    if [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then install_cpu_torch; fi
    .venv/bin/pip install -q -c constraints.txt -e '.[train]'
}

set_up_tools() {
    echo "Installing the tools for tests and checks into .venv. This happens once."
    .venv/bin/pip install -q -c constraints.txt -e '.[train,dev]'
}

set_up_redis() {
    if has redis-server || has valkey-server; then return; fi
    conda=$(command -v micromamba || command -v mamba || command -v conda || true)
    if has_apt; then
        install_with_apt redis-server
    elif has brew; then
        echo "redis-server is missing. Installing it with: brew install redis"
        brew install redis
    elif [ -n "$conda" ]; then
        echo "redis-server is missing. Installing it from conda-forge into .venv."
        "$conda" create -q -y -p "$PWD/.venv/redis" --override-channels -c conda-forge redis-server
        ln -sf ../redis/bin/redis-server ../redis/bin/redis-cli .venv/bin/
    else
        fail "redis-server is missing, and there is no apt, Homebrew or conda to install it with."
    fi
}

# For the console's tests. Ubuntu's package is a snap, so there Playwright's own build is taken.
set_up_chromium() {
    if has chromium || has google-chrome; then return; fi
    if has_apt && grep -qsx ID=debian /etc/os-release; then
        install_with_apt chromium
    else
        .venv/bin/playwright install --only-shell chromium ||
            echo "Chromium could not be installed. Only the console's tests need it." >&2
    fi
}

"set_up_$1"
