"""intently's stack written the obvious way, with no ranker: the peer for lists a second.

    python benchmarks/obvious.py HOME REDIS_URL PORT

One Redis read, then the same encoder on 50 steps and an exact faiss search, in the thread pool.
"""

import os
import sys
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import faiss
import numpy as np
import onnxruntime as ort
import redis
import uvicorn
from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool

from intently.domain.log import histories
from intently.home.layout import Home

STEPS = 50
home, url, port = Home(Path(sys.argv[1])), sys.argv[2], int(sys.argv[3])
bundle = home.models.bundle()
item_ids, row_of = bundle.vocabulary.item_ids, bundle.vocabulary.rows
options = ort.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
encoder = ort.InferenceSession(bundle.encoder, options)
index = faiss.IndexFlatIP(bundle.vectors.shape[1])
index.add(bundle.vectors)
client, app = redis.asyncio.from_url(url), FastAPI()


def recommend(history, k):
    seen = [row_of[item_id.decode()] for item_id in history]
    rows = np.array([[0] * (STEPS - len(seen)) + seen])
    real = np.arange(STEPS)[None] >= STEPS - len(seen)
    inputs = {"items": bundle.inputs[rows], "context": np.zeros((1, STEPS, 2), int), "real": real}
    scores, found = index.search(encoder.run(None, inputs)[0][0], k + len(seen))
    hits = sorted(zip(scores.ravel().tolist(), found.ravel().tolist(), strict=True))
    best = {row: score for score, row in hits}
    rows = sorted(best.keys() - set(seen), key=best.get, reverse=True)[:k]
    return [{"item_id": item_ids[row], "score": best[row]} for row in rows]


@app.get("/v1/users/{user_id}/recommendations")
async def recommendations(user_id: str, k: int = 10):
    history = await client.lrange(f"obvious:{user_id}", -STEPS, -1)
    return {"items": await run_in_threadpool(recommend, history, k)}


with home.archive.reading() as view, redis.from_url(url).pipeline(transaction=False) as writes:
    for user_id, events in histories(view.events()):
        writes.rpush(f"obvious:{user_id}", *(event.item_id for event in events))
    writes.execute()
uvicorn.run(app, port=port, loop="uvloop", http="httptools", access_log=False)
