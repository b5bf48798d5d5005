"""RecTools' SASRec with a sampled softmax, run by a Python that has `rectools[torch]`.

    python benchmarks/rectools_peer.py TRAIN.csv GIVEN.csv OUT.csv EPOCHS

Trains on the first file, writes lists for the users of the second, and prints its times as JSON.
"""

import json
import sys
import time

started = time.perf_counter()

import pandas as pd  # noqa: E402
from pytorch_lightning import Trainer, seed_everything  # noqa: E402
from rectools.dataset import Dataset  # noqa: E402
from rectools.models import SASRecModel  # noqa: E402


def dataset(path):
    log = pd.read_csv(path, dtype=str)
    return Dataset.construct(log.assign(weight=1.0, datetime=pd.to_datetime(log.index, unit="s")))


def trainer():
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(max_epochs=int(sys.argv[4]), enable_model_summary=False, **quiet)


seed_everything(0, verbose=False)
imported = time.perf_counter()
model = SASRecModel(
    n_factors=64,
    n_blocks=2,
    n_heads=2,
    dropout_rate=0.3,
    session_max_len=20,
    loss="sampled_softmax",
    n_negatives=128,
    batch_size=128,
    lr=3e-3,
    get_trainer_func=trainer,
).fit(dataset(sys.argv[1]))
trained = time.perf_counter()
given = dataset(sys.argv[2])
read = time.perf_counter()
users = given.user_id_map.external_ids
lists = model.recommend(users, given, k=10, filter_viewed=True, on_unsupported_targets="ignore")
listed = time.perf_counter()
lists.to_csv(sys.argv[3], index=False)
whole = imported - started + time.perf_counter() - trained
print(json.dumps({"train": trained - started, "call": listed - read, "recommend": whole}))
