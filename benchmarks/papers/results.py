"""The studies' tables and plots."""

from collections import defaultdict
from statistics import mean

import matplotlib.pyplot as plt
from studies import NOISE


def average(seeds, metric="ndcg", of="served"):
    return mean(seed[of][metric] for seed in seeds)


def training_noise(table):
    lines = defaultdict(dict)
    for (name, share), seeds in table.items():
        lines[name][share] = average(seeds)
    return "share of training events replaced", lines


def inserted_noise(table):
    return "random items inserted per event", {
        name: {share: average(seeds, of=f"noise {share}") for share in NOISE}
        for name, seeds in table.items()
    }


def long_tail(table):
    lines = {}
    for name, seeds in table.items():
        slices = zip(*(seed["served"]["slices"] for seed in seeds), strict=True)
        lines[name] = {
            own[0]["range"]: mean(each["ndcg"] for each in own)
            for own in slices
            if own[0]["by"] == "item popularity"
        }
    return "the target's events in training", lines


CURVES = {
    "DSSRec under training noise": training_noise,
    "ICLRec under test noise": inserted_noise,
    "UniSRec on the long tail": long_tail,
}


def write_results(results, folder):
    text, plotted = [], [title for title in results if not title.startswith("Presets")]
    figure, panels = plt.subplots(3, 3, figsize=(16, 10), layout="constrained")
    panels = dict(zip(plotted, panels.flat, strict=False))
    for title, table in results.items():
        header, rows = (curves if title in CURVES else bars)(title, table, panels.get(title))
        lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
        text += [f"### {title}", "", *("| " + " | ".join(line) + " |" for line in lines), ""]
    (folder / "studies.md").write_text("\n".join(text))
    figure.savefig(folder / "studies.png", dpi=75)
    print("\n".join(text))


def bars(title, table, panel):
    def row(name, seeds, of="served"):
        margin = mean(seed[of]["margins"]["ndcg"] for seed in seeds)
        return [
            name,
            f"{average(seeds, 'hit_rate', of):.4f}",
            f"{average(seeds, of=of):.4f}",
            f"{margin:.4f}",
        ]

    rows = [row(name, seeds) for name, seeds in table.items()]
    if "default" in table:
        rows += [row(name, table["default"], name) for name in ("item-knn", "popularity")]
    if panel:
        values, margins = ([float(own[column]) for own in rows] for column in (2, 3))
        panel.errorbar(values, list(table), xerr=margins, fmt="o")
        panel.set(title=title, xlabel="NDCG@10, with 95% interval")
        panel.invert_yaxis()
    return ["", "HR@10", "NDCG@10", "±"], rows


def curves(title, table, panel):
    axis, lines = CURVES[title](table)
    for name, line in lines.items():
        panel.plot(list(line), list(line.values()), marker="o", label=name)
    panel.set(title=title, xlabel=axis, ylabel="NDCG@10")
    panel.legend()
    rows = [[name, *(f"{value:.4f}" for value in line.values())] for name, line in lines.items()]
    return [f"NDCG@10 by {axis}", *map(str, line)], rows
