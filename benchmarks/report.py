"""Write the performance page's table and chart from results saved with `--json`."""

import argparse
import json
import re
import statistics
from pathlib import Path

PEERS = ["jax.numpy", "NumPy", "PyTorch", "CuPy", "copy"]
COLUMNS = ["ms", *PEERS, "first call", "10x size", "temporaries"]
# The jax.numpy column of runs that were made without the native kernels.
PORTABLE = "without native"
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
STYLES = {
    "jax.numpy": ("#0072B2", "o"),
    "NumPy": ("#E69F00", "s"),
    "PyTorch": ("#CC79A7", "^"),
    "CuPy": ("#009E73", "D"),
    "copy": ("#444444", "|"),
}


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


def table(runs, medians):
    setups = {
        "; ".join(map(" ".join, run["environment"].items()))
        for run in runs
        if not is_fallback(run, runs)
    }
    lines = [f"- {setup}" for setup in sorted(setups)]
    lines += ["", f"Where a cell has several figures, they are for JAX {' / '.join(medians)}.", ""]
    used = {column for rows in medians.values() for row in rows.values() for column in row}
    columns = [column for column in (*COLUMNS, PORTABLE) if column in used]
    lines += [f"| row | {' | '.join(columns)} |", "|---|" + "---:|" * len(columns)]
    for name in row_names(medians):
        values = ([rows.get(name, {}).get(c) for rows in medians.values()] for c in columns)
        cells = (" / ".join(map(cell, pair)) if set(pair) != {None} else "" for pair in values)
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(medians, path):
    from matplotlib.figure import Figure  # Only this command needs it.

    names = row_names(medians)
    figure = Figure(figsize=(2 + 4 * len(medians), 1.5 + 0.2 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(medians), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (version, rows) in zip(panels, medians.items(), strict=True):
        for peer, (colour, marker) in STYLES.items():
            points = [(row[peer], names.index(name)) for name, row in rows.items() if peer in row]
            if points:
                panel.scatter(*zip(*points, strict=True), c=colour, marker=marker, label=peer)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(xscale="log", title=f"JAX {version}", xlabel="peer's time / xla_ops' time")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(color="#e4e4e4")
        panel.set_axisbelow(True)
    panels[0].set_yticks(range(len(names)), names, fontsize=8)
    panels[0].set_ylim(len(names), -1)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle("Right of the line, xla_ops is faster")
    figure.savefig(path, dpi=90)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="runs of one JAX version are merged")
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args(argv)
    if missing := [path for path in (*options.results, options.page) if not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    runs = [json.loads(path.read_text()) for path in options.results]
    medians = medians_by_version(runs)
    page, found = re.subn(
        r"(?s)(<!-- table -->\n).*(<!-- end of table -->)",
        lambda match: f"{match[1]}\n{table(runs, medians)}\n\n{match[2]}",
        options.page.read_text(encoding="utf-8"),
    )
    if not found:
        parser.error(f"{options.page} lacks the lines <!-- table --> and <!-- end of table -->")
    draw(medians, options.page.with_suffix(".png"))
    options.page.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
