"""Machines that the tests do not run on, as far as mocks can stand for them."""

import os
import pickle
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from packaging.version import Version

from intently.config.training import FitConfig
from intently.errors import InputError
from intently_training.trainer import distributed
from intently_training.trainer.loop import fit, follow
from intently_training.trainer.machine import prepare_machine

ROOT = Path(__file__).parents[2]


def requirement(lines, name, platform):
    (found,) = (
        wanted
        for wanted in map(Requirement, lines)
        if wanted.name == name
        and (not wanted.marker or wanted.marker.evaluate({"sys_platform": platform}))
    )
    return found.specifier


def dependencies():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_uvicorn_is_held_to_the_minor_version_whose_internals_the_server_subclasses():
    allowed, tested = requirement(dependencies(), "uvicorn", "linux"), Version(version("uvicorn"))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed


def test_a_mac_gets_the_last_faiss_with_a_wheel_for_macos_14():
    pins = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    for lines in dependencies(), pins:
        assert "1.15.1" in requirement(lines, "faiss-cpu", "darwin")


@pytest.mark.parametrize(("platform", "expected"), [("darwin", "True 1"), ("linux", "None None")])
def test_on_a_mac_several_openmp_runtimes_may_load_and_none_starts_threads(platform, expected):
    names = "KMP_DUPLICATE_LIB_OK", "OMP_NUM_THREADS"
    script = f"import os, sys; sys.platform = {platform!r}; import intently"
    script += f"; print(*map(os.environ.get, {names}))"
    variables = {name: value for name, value in os.environ.items() if name not in names}
    said = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert said.strip() == expected


def test_a_gpu_without_kernels_is_passed_over_unless_it_was_asked_for(monkeypatch, capsys):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nA page of advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(distributed, "local_gpu", lambda: torch.device("cuda", 0))
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert prepare_machine("auto", 0).type == "cpu"
    assert "no kernel image is available)" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"no kernel image.*--device cpu"):
        prepare_machine("cuda", 0)


class SentError(Exception):
    pass


def test_a_follower_gets_the_leaders_weights_on_its_own_device(monkeypatch):
    """The leader's tensors are labelled as a GPU's, and the follower has only a CPU."""

    def send(value):
        messages.append(pickle.dumps(value))
        raise SentError

    messages, received, task = [], [], torch.nn.Linear(2, 2)
    with monkeypatch.context() as leader, suppress(SentError):
        leader.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        leader.setattr(distributed, "world_size", lambda: 2)
        leader.setattr(distributed, "broadcast", send)
        fit(task, FitConfig(), print)
    monkeypatch.setattr(
        distributed, "broadcast", lambda _: messages and pickle.loads(messages.pop())
    )
    monkeypatch.setattr(
        "intently_training.trainer.loop.fit", lambda copy, *_: received.append(copy)
    )
    with suppress(RuntimeError):  # It names the device that this process lacks.
        follow(torch.device("cpu"))
    assert [copy.weight.tolist() for copy in received] == [task.weight.tolist()]
