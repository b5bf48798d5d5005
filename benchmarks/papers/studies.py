"""Which runs make up each study."""

from typing import NamedTuple


class Run(NamedTuple):
    """One training. Studies that name equal runs share it."""

    data: str
    preset: str
    settings: tuple = ()
    change: tuple = ()
    """A function of `changes`, and its arguments."""
    pretraining: tuple | None = None
    """Settings of the pre-training to start from."""


def run(data, preset, change=(), pretraining=None, **settings):
    dotted = tuple((name.replace("__", "."), value) for name, value in settings.items())
    return Run(data, preset, dotted, change, pretraining)


PRESETS = ("default", "sasrec", "dssrec", "iclrec", "unisrec", "sesrec", "difsr")
NOISE = (0.0, 0.1, 0.2, 0.3, 0.5)
NO_SEQ2SEQ = {"loss__seq2seq": 0}


def presets(_):
    for data in "beauty", "scientific", "shop", "games":
        yield f"Presets on {data}", {name: run(data, name) for name in PRESETS}


def dssrec(main):
    yield (
        "DSSRec",
        {
            "one intent (sasrec)": run(main, "sasrec"),
            "without seq2seq": run(main, "dssrec", **NO_SEQ2SEQ),
            "confident share 0.1": run(main, "dssrec", loss__seq2seq_share=0.1),
            "confident share 0.5 (preset)": run(main, "dssrec"),
            "confident share 1": run(main, "dssrec", loss__seq2seq_share=1),
        },
    )
    yield (
        "DSSRec under training noise",
        {
            (name, share): run(
                main, "dssrec", ("replace_training_items", share) if share else (), **settings
            )
            for name, settings in (("with seq2seq", {}), ("without seq2seq", NO_SEQ2SEQ))
            for share in (0.0, 0.2, 0.5)
        },
    )


def iclrec(main):
    yield (
        "ICLRec",
        {
            "full (preset)": run(main, "iclrec"),
            "without false-negative mitigation": run(
                main, "iclrec", loss__spare_same_cluster=False
            ),
            "without SeqCL": run(main, "iclrec", loss__sequence_contrast=0),
            "without intent contrast": run(main, "iclrec", loss__intent_contrast=0),
            "neither (sasrec)": run(main, "sasrec"),
        },
    )
    yield "ICLRec under test noise", {name: run(main, name) for name in ("iclrec", "sasrec")}


def unisrec(_):
    def tuned(pretraining=(), **settings):
        return run("scientific", "unisrec", (), pretraining, **settings)

    shared = {
        "pre-trained, transductive": tuned(),
        "from nothing, transductive": run("scientific", "unisrec"),
        "ids only (sasrec)": run("scientific", "sasrec"),
    }
    yield (
        "UniSRec",
        shared
        | {
            "pre-trained, inductive": tuned(model__ids=False),
            "from nothing, inductive": run("scientific", "unisrec", model__ids=False),
            "pre-trained with one expert": tuned((("model.experts", 1),)),
            "pre-trained without the sequence loss": tuned((("loss.drop_contrast", 0),)),
        },
    )
    yield "UniSRec on the long tail", shared


def sesrec(_):
    parts = {
        "base": {"ranker__alignment": 0, "ranker__triplet": 0, "ranker__split": False},
        "+ alignment": {"ranker__triplet": 0, "ranker__split": False},
        "+ triplet": {"ranker__split": False},
        "+ multi-interest (preset)": {},
        "preset, searches hidden from the ranker": {"ranker__searches": False},
    }
    logs = {
        "the generated shop": ("shop", ()),
        "synthesised queries": ("scientific", ("synthesise_searches",)),
    }
    for title, (data, change) in logs.items():
        runs = {name: run(data, "sesrec", change, **own) for name, own in parts.items()}
        runs["retriever alone"] = run(data, "sesrec", change, ranker__enabled=False)
        runs["preset, searches removed from the log"] = run(
            data, "sesrec", ("remove_searches", *change)
        )
        yield f"SESRec on {title}", runs


def difsr(main):
    yield (
        "DIF-SR",
        {
            "no attributes (sasrec)": run(main, "sasrec"),
            "text and attributes added at the input": run(main, "sasrec", model__text="tfidf"),
            "gate, without predictors": run(main, "difsr", loss__attributes=0),
            "gate (preset)": run(main, "difsr"),
            "sum": run(main, "difsr", model__fusion="sum"),
            "concat": run(main, "difsr", model__fusion="concat"),
        },
    )


STUDIES = {study.__name__: study for study in (presets, dssrec, iclrec, unisrec, sesrec, difsr)}
