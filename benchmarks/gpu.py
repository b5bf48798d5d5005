"""The GPU beside the same machine's CPU: training, batch output and serving.

    python benchmarks/gpu.py DATA/beauty WORK [--devices cpu cuda] [--only train recommend serve]

Every list comes from the model that was trained last, so the two devices' lists can be compared.
"""

import argparse
import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl
from accuracy import scored, split
from traffic import INTENTLY, closed_loop, get, serving, timed


def train(device):
    shutil.rmtree(home, ignore_errors=True)
    files = work / "train.csv", "--items", options.data / "items.csv"
    seconds = timed(*INTENTLY, "train", *files, "--home", home, "--device", device)[0]
    return f"{seconds:.0f} s, NDCG@10 {scored(listed('cpu')[1], targets)['NDCG@10']:.4f}"


def listed(device):
    out = work / "lists.parquet"
    command = "recommend", work / "given.csv", "-o", out, "--home", home, "--device", device
    return timed(*INTENTLY, *command)[0], pl.read_parquet(out)


def recommend(device):
    seconds, lists = listed(device)
    same = lists.join(first.setdefault("lists", lists), ["user_id", "rank", "item_id"])
    return f"{seconds:.1f} s, {same.height / lists.height:.2%} of places as the first device's"


def serve(device):
    requests = [get(f"/v1/users/{quote(user)}/recommendations") for user in targets["user_id"]]
    with serving(home, "--device", device) as server:
        closed_loop(server.port, requests[::-1], 32, 1)
        lone = np.median(closed_loop(server.port, requests, 1, 1))
        peak = len(closed_loop(server.port, requests, 32, 3)) / 3
    return f"{peak:,.0f} a second, {lone:.2f} ms alone"


ROWS = {row.__name__: row for row in (train, recommend, serve)}
parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path, help="with events.csv and items.csv")
parser.add_argument("work", type=Path)
parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
options = parser.parse_args()
(work := options.work).mkdir(exist_ok=True)
home, targets, first = work / "gpu-benchmark-home", split(options.data, work), {}
for name in options.only:
    for device in options.devices:
        print(f"{name} on {device}: {ROWS[name](device)}", flush=True)
