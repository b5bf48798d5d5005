import json

import faiss
import pytest

from intently.bundle.bundle import Bundle
from intently.bundle.manifest import Manifest, RankerSpec, Verdict
from intently.errors import BundleError, InputError
from intently.util.disk import atomic_write


def test_an_index_from_another_run_is_refused_by_name(home, bundle):
    other = faiss.IndexFlatIP(bundle.vectors.shape[1])
    other.add(bundle.vectors[::-1].copy())
    faiss.write_index(other, str(home.models.live() / "index.faiss"))
    with pytest.raises(BundleError, match=r"index\.faiss"):
        home.models.bundle()


def test_any_file_cut_in_half_is_refused_by_name(home):
    folder = home.models.live()
    for path in folder.iterdir():
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(BundleError, match=path.name):
            Bundle.read(folder)
        path.write_bytes(whole)
    assert Bundle.read(folder).manifest.version == folder.name


def test_a_newer_format_is_refused(home):
    (home.models.live() / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format version 99"):
        home.models.bundle()


def test_a_plan_that_lacks_its_optional_parts_has_them_off(shop_bundle, tmp_path):
    shop_bundle.write(folder := tmp_path / "bundle")
    stored = json.loads((folder / "manifest.json").read_text())
    del stored["plan"]["trending"], stored["plan"]["interests"]
    (folder / "manifest.json").write_text(json.dumps(stored))
    assert Bundle.read(folder).ranking.plan.trending == 0


def test_every_later_field_of_a_manifest_has_a_default():
    models = Manifest, RankerSpec, Verdict
    required = {name for m in models for name, f in m.model_fields.items() if f.is_required()}
    assert required == {"version", "window", "candidates", "related", "steps"}


def test_a_failed_write_leaves_nothing(tmp_path):
    def fail():
        with atomic_write(tmp_path / "out") as draft:
            draft.mkdir()
            (draft / "half").write_text("x")
            raise RuntimeError

    with pytest.raises(RuntimeError):
        fail()
    assert not list(tmp_path.iterdir())


def test_tables_lie_row_by_row_or_taking_a_row_would_copy_them_whole(shop_bundle):
    parts = [*vars(shop_bundle).values(), *vars(shop_bundle.ranking).values()]
    assert [part.flags.c_contiguous for part in parts if hasattr(part, "flags")] == [True] * 9
