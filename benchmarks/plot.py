"""Draw docs/performance.png from the tables of docs/performance.md.

python benchmarks/plot.py
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def table(heading):
    section = (DOCS / "performance.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    lines = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def number(cell):
    return float(re.match(r"[\d,.]+", cell)[0].replace(",", ""))


figure, (peers, growth) = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
rows = [row for row in table("Beside peers") if row[3] and not row[0].startswith("Training")][::-1]
names = [row[0].replace("`", "") for row in rows]
peers.bar_label(peers.barh(names, [number(row[3]) for row in rows], color="#5548e0"), padding=2)
peers.axvline(1, color="grey")
peers.set(title="Ratio to the comparison; above 1 is better", xmargin=0.1)
for step, *cells in table("Growth")[:4]:
    growth.loglog([240_000, 10**6, 10**7], list(map(number, cells)), "o-", label=step)
growth.set(title="Growth, on generated logs", xlabel="Events", ylabel="Seconds")
growth.legend()
figure.savefig(DOCS / "performance.png", dpi=80)
