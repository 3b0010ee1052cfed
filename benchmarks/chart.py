"""Draw docs/speed.svg from docs/performance.md, and docs/comparison.png from its guide."""

import doctest
import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
LABELS = {
    "100 rows, float64": "R² of 100 rows",
    "5e7 rows, float64": "R² of 50 million rows",
    "2,000 × 50,000 in rows, float64": "2,000 models of 50,000 rows",
    "update, 256 rows, float64": "Streaming batches of 256",
    "10^7 rows in 1,000 integer groups": "10 million rows in 1,000 groups",
    "rolling_r2, 10^7 rows, window 1,000": "Rolling R² of 10 million rows",
    "one fit with t-tests, 200,000 × 50": "A linear fit with t-tests",
    "Parquet from Polars, 200 × 500,000": "200 models in a Parquet file",
}


def main():
    import matplotlib.pyplot as plt  # asv imports every module here, and has no matplotlib.

    rows = re.findall(
        r"^\| (.*?) \|.*?\|.*?\| (\S+) ([\d.]+)", (DOCS / "performance.md").read_text("utf-8"), re.M
    )
    fastest = {job: (peer, float(ratio)) for job, peer, ratio in reversed(rows)}
    peers, ratios = zip(*(fastest[job] for job in LABELS), strict=True)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rsquared"})
    figure, axes = plt.subplots(figsize=(7.5, 2.9), layout="constrained")
    bars = axes.barh(list(LABELS.values()), ratios, color="#0072b2")
    axes.bar_label(
        bars, [f"{x:.1f}× {peer}" for peer, x in zip(peers, ratios, strict=True)], padding=4
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        xlim=(0, 1.35 * max(ratios)),
        xlabel="Speed over the fastest peer, on two cores (1 is a tie)",
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
    return figure


def comparison():
    page, names = (DOCS / "leaderboard.md").read_text("utf-8"), {}
    for example in doctest.DocTestParser().get_examples(page):
        exec(example.source, names)
    names["figure"].savefig(DOCS / "comparison.png", dpi=90)


if __name__ == "__main__":
    main()
    comparison()
