import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from intently.search.text import words


@pytest.fixture(scope="session")
def text_encoder(shop, tmp_path_factory):
    """A real tokenizer and ONNX graph that need no download: a random vector for each word."""
    folder = tmp_path_factory.mktemp("encoder")
    known = [
        "[PAD]",
        "[UNK]",
        *sorted(set(words(" ".join(i["title"] for i in shop[1].listed.values())))),
    ]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "vocab": {word: number for number, word in enumerate(known)},
            "unk_token": "[UNK]",
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    table = np.random.default_rng(0).normal(size=(len(known), 96)).astype(np.float32)
    table[1] = 0.01
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "length"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["batch", "length", 96])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield str(folder)
