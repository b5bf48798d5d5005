import subprocess
import sys

import pytest

from intently.home.layout import Home
from intently_training.pipeline import train
from intently_training.trainer.choices import Choices
from tests.support import free_port, written

SETTINGS = {"fit.epochs": 2, "model.sparse": True, "ranker.fit.epochs": 1}


@pytest.mark.slow
def test_two_processes_train_one_bundle_as_good_as_that_of_one(shop, shop_folder, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    files = shop_folder / "events.csv", "--items", shop_folder / "items.csv", "--home", tmp_path
    settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    arguments = [*torchrun, f"--master-port={free_port()}", "-m", "intently", "train", *files]
    result = subprocess.run([*arguments, *settings], capture_output=True, text=True, timeout=250)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("is live") == len(Home(tmp_path).models.manifests()) == 1

    alone = train(*shop, Choices.of(overrides=SETTINGS)).manifest.report["scores"]
    together = Home(tmp_path).models.bundle().manifest.report["scores"]
    ours, theirs = together["retriever"], alone["retriever"]
    assert ours["ndcg"] == pytest.approx(theirs["ndcg"], abs=theirs["margins"]["ndcg"])
    assert ours["ndcg"] > 3 * together["popularity"]["ndcg"]


@pytest.mark.slow
def test_no_thread_of_the_team_is_left_to_abort_the_exit(tmp_path):
    script = """
import glob, torch
from intently_training.trainer import distributed
with distributed.process_group():
    torch.optim.AdamW([torch.zeros(1)])
assert not [name for name in glob.glob("/proc/self/task/*/comm") if "gloo" in open(name).read()]
"""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    path = written(tmp_path, script, "script.py")
    subprocess.run([*torchrun, f"--master-port={free_port()}", path], check=True)
