"""Write the manual's tables and chart from results saved with `--json`."""

import argparse
import json
import re
import statistics
from pathlib import Path

PEERS = ["jax.numpy", "NumPy", "PyTorch", "CuPy", "BCSR", "SciPy", "copy"]
COLUMNS = ["ms", *PEERS, "first call", "10x size", "temporaries", "jax.numpy's"]
# The jax.numpy column of runs that were made without the native kernels.
PORTABLE = "without native"
DOCS = Path(__file__).parent.parent / "docs"
# The rows that lead the performance page. The other page has every figure that they leave out.
HEADLINES = {
    "ragged_5": "ragged repeat of a vector",
    "ragged_grad_5": "its gradient",
    "ragged_rows64": "ragged repeat of rows of 64",
    "segment_sum_5": "sum of each run",
    "pack_20": "packing a padded batch",
    "rot90_uint8": "turning a uint8 plane",
    "roll_each": "rolling each image its own way",
    "shift_each": "shifting each image its own way",
    "roll_traced": "roll by a traced shift",
    "flip": "flip",
}
HEADLINE_COLUMNS = ["ms", *PEERS]
COLOURS = ["#9ecae1", "#0072B2", "#E69F00"]


def cell(value):
    return "-" if value is None else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def is_fallback(run, runs):
    """Whether `run` lacked the native kernels, which others had."""
    kernels = {other["environment"]["kernels"] for other in runs}
    return run["environment"]["kernels"] == "portable" and "native" in kernels


def medians_by_version(runs):
    """For each JAX version, row and column, the median of the runs."""
    samples = {}
    for run in runs:
        rows = samples.setdefault(run["environment"]["JAX"], {})
        for name, row in run["rows"].items():
            if is_fallback(run, runs):
                row = {PORTABLE: row["jax.numpy"]} if "jax.numpy" in row else {}
            for column, value in row.items():
                rows.setdefault(name, {}).setdefault(column, []).append(value)
    return {
        version: {
            name: {column: statistics.median(values) for column, values in row.items()}
            for name, row in rows.items()
        }
        for version, rows in samples.items()
    }


def row_names(medians):
    return list(dict.fromkeys(name for rows in medians.values() for name in rows))


def setups(runs):
    found = {
        "; ".join(map(" ".join, run["environment"].items()))
        for run in runs
        if not is_fallback(run, runs)
    }
    return "\n".join(f"- {setup}" for setup in sorted(found))


def split(medians):
    """The headline figures under their labels, and all the others."""
    leading, rest = {}, {}
    for version, rows in medians.items():
        leading[version], rest[version] = {}, {name: dict(row) for name, row in rows.items()}
        for name in filter(rows.__contains__, HEADLINES):
            columns = filter(rows[name].__contains__, HEADLINE_COLUMNS)
            leading[version][name] = {column: rest[version][name].pop(column) for column in columns}
    return leading, rest


def table(medians, label=str):
    lines = [f"Where a cell has several figures, they are for JAX {' / '.join(medians)}.", ""]
    used = {column for rows in medians.values() for row in rows.values() for column in row}
    columns = [column for column in (*COLUMNS, PORTABLE) if column in used]
    lines += [f"| row | {' | '.join(columns)} |", "|---|" + "---:|" * len(columns)]
    for name in row_names(medians):
        values = ([rows.get(name, {}).get(c) for rows in medians.values()] for c in columns)
        cells = (" / ".join(map(cell, pair)) if set(pair) != {None} else "" for pair in values)
        lines.append(f"| {label(name)} | {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(medians, path):
    from matplotlib.figure import Figure  # Only this command needs it.

    names, height = row_names(medians), 0.8 / len(medians)
    figure = Figure(figsize=(8, 1.3 + 0.38 * len(names)), layout="constrained")
    panel = figure.subplots()
    for place, (version, rows) in enumerate(medians.items()):
        places = [names.index(name) - 0.4 + (place + 0.5) * height for name in rows]
        ratios = [row["jax.numpy"] for row in rows.values()]
        colour = COLOURS[place % len(COLOURS)]
        bars = panel.barh(places, ratios, height, color=colour, label=f"JAX {version}")
        panel.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3, fontsize=8)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set_yticks(range(len(names)), map(HEADLINES.get, names))
    panel.set(title="Times as fast as jitted jax.numpy", xlabel="the line marks equal speed")
    panel.margins(x=0.08, y=0.02)
    panel.invert_yaxis()
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="runs of one JAX version are merged")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder of the two pages")
    options = parser.parse_args(argv)
    pages = [options.docs / name for name in ("performance.md", "measurements.md")]
    if missing := [path for path in (*options.results, *pages) if not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    runs = [json.loads(path.read_text()) for path in options.results]
    leading, rest = split(medians_by_version(runs))
    if not row_names(leading):
        parser.error(f"the results have none of the rows {', '.join(HEADLINES)}")
    marked = re.compile(r"(?s)(<!-- table -->\n).*(<!-- end of table -->)")
    texts = [page.read_text(encoding="utf-8") for page in pages]
    if not all(map(marked.search, texts)):
        parser.error("each page needs the lines <!-- table --> and <!-- end of table -->")
    tables = (
        table(leading, lambda name: f"{HEADLINES[name]} (`{name}`)"),
        f"{setups(runs)}\n\n{table(rest)}",
    )
    draw(leading, options.docs / "performance.png")
    for page, text, new in zip(pages, texts, tables, strict=True):
        page.write_text(marked.sub(rf"\1\n{new}\n\n\2", text), encoding="utf-8")


if __name__ == "__main__":
    main()
