"""Write the manual's tables and chart from results saved with `--json`."""

import argparse
import itertools
import json
import re
import statistics
from pathlib import Path

PEERS = ["jax.numpy", "NumPy", "PyTorch", "BCSR", "SciPy", "counts", "eager", "composed", "copy"]
COLUMNS = ["ms", *PEERS, "first call", "10x size", "temporaries", "jax.numpy's", "PyTorch's"]
# For each ratio on a GPU, the peer and the contender of ours that it is divided by.
GPU_RATIOS = {
    "jax.numpy": ("jax.numpy", "xla_ops"),
    "PyTorch": ("PyTorch", "xla_ops"),
    "CuPy": ("CuPy", "xla_ops"),
    "copy": ("copy", "xla_ops"),
    "on tensors": ("PyTorch", "tensors"),
    "on CuPy": ("CuPy", "CuPy arrays"),
}
GPU_COLUMNS = ["ms", *GPU_RATIOS]
# The jax.numpy column of runs that were made without the native kernels.
PORTABLE = "without native"
DOCS = Path(__file__).parent.parent / "docs"
# The rows of the performance page, which has the default allocator. The other page has every row,
# with a warm one.
HEADLINES = {
    "ragged_5": "ragged repeat of a vector",
    "ragged_grad_5": "its gradient",
    "ragged_80mb": "that repeat, to 80 MB",
    "ragged_rows64": "ragged repeat of rows of 64",
    "segment_sum_5": "sum of each run",
    "pack_20": "packing a padded batch",
    "rot90_uint8": "turning a uint8 plane",
    "roll_each": "rolling each image its own way",
    "shift_each": "shifting each image its own way",
    "roll_traced": "roll by a traced shift",
    "flip": "flip",
}
HOST_WORK = {
    "ragged": "ragged repeat",
    "segment_sum": "sum of each run",
    "segment_max": "maximum of each run",
    "pack": "`pack`, against a mask",
    "unpack": "`unpack`, against a mask",
    "roll_each": "rolling each image, against a loop",
    "rot90_each": "turning each image",
    "shift_each": "shifting each small image",
    "flip_each": "mirroring some images",
}
STEP_HEADLINES = {
    "job_convolution_50": "training step of a graph convolution, width 50",
    "job_convolution_100": "width 100",
    "job_graph_32": "training step of graph attention, 4 heads of 8",
    "job_graph_100": "one head of 100",
    "gather_16": "gather, weight and sum, rows of 16",
    "gather_128": "rows of 128",
    "gather_grad_50": "both gradients, rows of 50",
    "group_2000": "`group`",
    "cumsum_20": "`segment_cumsum`",
    "softmax_100": "`segment_softmax`",
    "positions_20": "`segment_positions`",
    "compress_50": "`compress`",
}
SEGMENT_HEADLINES = {
    "by_ids_1": "sum by unsorted ids, of a vector",
    "by_ids_48": "of rows of 48",
    "torch_by_ids_1": "of a vector, on tensors",
    "torch_by_ids_48": "of rows of 48, on tensors",
    "coo_50": "COO product, rows of 50",
    "softmax_grad_8": "softmax of 8 heads, with its gradient",
    "torch_softmax_grad_8": "on tensors",
    "gather_max_50": "gathered maximum, with its gradient",
    "torch_gather_max_50": "on tensors, against `sparse.mm`",
    "decay_20": "discounted sums, against `lax.scan`",
    "routing_256": "expert routing, with gradients",
}
PROGRAM_HEADLINES = {
    "torch_compiled_convolution_50": "compiled step of a graph convolution",
    "torch_compiled_graph_32": "of graph attention, 4 heads of 8",
    "torch_compiled_graph_64": "8 heads of 8",
    "torch_compiled_graph_100": "one head of 100",
    "torch_bags_float32": "embedding bags",
    "torch_bags_bfloat16": "in bfloat16",
    "torch_pad_32": "padding 32 sequences",
    "torch_cifar_32": "shifting and mirroring 32 small images",
    "torch_cifar_128": "128 images",
    "torch_loader_32": "the example's loader, at a batch of 32",
    "torch_loader_256": "of 256",
}
# The ops and the sizes of the rows that the curves are drawn from.
CURVES = {
    "ragged": "ragged repeat",
    "segment_sum": "sum of each run",
    "pack": "pack",
    "unpack": "unpack",
}
SIZES = {"100": 100, "1k": 10**3, "10k": 10**4, "100k": 10**5, "1m": 10**6}
# Both pages have a table under each of these markers: a pattern for its rows, and their headlines.
TABLES = {
    "table of segments": (
        "(torch_|numpy_)?(softmax_grad|gather_max|by_ids)|coo_|decay_|routing_|torch_graph",
        SEGMENT_HEADLINES,
    ),
    "table of steps": (
        "job_|(torch_)?gather_|group_|cumsum_|softmax_|positions_|compress_",
        STEP_HEADLINES,
    ),
    "table of sizes": (r"\w+_of_", {}),
    "table of programs": ("|".join(PROGRAM_HEADLINES), PROGRAM_HEADLINES),
    "table of hosts": (
        "numpy_|torch_",
        {
            f"{host}_{name}": label
            for name, label in HOST_WORK.items()
            for host in ("numpy", "torch")
        },
    ),
    "table": ("", HEADLINES),
}
# With the default allocator, a copy's time depends mostly on whether it gets fresh pages.
HEADLINE_COLUMNS = ["ms", *(peer for peer in PEERS if peer != "copy")]
# The chart's bars: for each peer, the words for it, its colour and its rows.
CHART = {
    "jax.numpy": (
        "JAX arrays, against the same program in jitted JAX",
        "#0072B2",
        {
            "job_convolution_50": "whole training step of a graph convolution",
            "job_graph_32": "whole training step of graph attention",
            "ragged_5": "ragged repeat of a vector",
            "ragged_rows64": "ragged repeat of rows of 64",
            "pack_20": "packing a padded batch",
            "segment_sum_5": "sum of each run (JAX is given sorted ids)",
            "gather_128": "gather, weight and sum (likewise)",
            "shift_each": "shifting each image its own way",
            "flip": "flip",
        },
    ),
    "NumPy": (
        "NumPy arrays, against NumPy",
        "#009E73",
        {"numpy_ragged": "np.repeat", "numpy_segment_sum": "np.add.reduceat"},
    ),
    "PyTorch": (
        "tensors, against PyTorch",
        "#E69F00",
        {"torch_ragged": "torch.repeat_interleave", "torch_segment_sum": "torch.segment_reduce"},
    ),
}


def cell(value):
    return "-" if value is None else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def gpu_figures(times):
    """One row's columns, from each contender's milliseconds. A peer's fastest form counts."""
    best = {}
    for name, time in sorted(times.items(), key=lambda pair: -pair[1]):
        best[name.partition(",")[0]] = time
    return {"ms": best.get("xla_ops")} | {
        column: best[peer] / best[ours]
        for column, (peer, ours) in GPU_RATIOS.items()
        if peer in best and ours in best
    }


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
    """Of the rows that have a figure."""
    return list(dict.fromkeys(name for rows in medians.values() for name in rows if rows[name]))


def setups(runs):
    found = {
        "; ".join(map(" ".join, run["environment"].items()))
        for run in runs
        if not is_fallback(run, runs)
    }
    return "\n".join(f"- {setup}" for setup in sorted(found))


def table_of(name):
    return next(marker for marker, (pattern, _) in TABLES.items() if re.match(pattern, name))


def headlines(rows, marker):
    return {
        name: {column: value for column, value in rows[name].items() if column in HEADLINE_COLUMNS}
        for name in filter(rows.__contains__, TABLES[marker][1])
    }


def every_figure(rows, marker):
    return {name: row for name, row in rows.items() if table_of(name) == marker}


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
    """Each bar is the smallest gain among the JAX versions."""
    from matplotlib.figure import Figure  # Only this command needs it.

    figure = Figure(figsize=(8, 5.5), layout="constrained")
    panel = figure.subplots()
    for peer, (words, colour, labels) in CHART.items():
        ratios = {
            label: min(rows[name][peer] for rows in medians.values() if name in rows)
            for name, label in labels.items()
        }
        bars = panel.barh(list(ratios), list(ratios.values()), color=colour, label=words)
        panel.bar_label(bars, fmt="%.1fx", padding=3)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set(xlabel="times as fast with xla_ops; the line marks equal speed")
    panel.margins(x=0.1, y=0.02)
    panel.invert_yaxis()
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", frameon=False)
    figure.savefig(path, dpi=100)


def draw_curves(medians, path):
    """Each point is the smallest gain among the JAX versions' environments."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, host, peer in zip(panels, ("numpy", "torch"), ("NumPy", "PyTorch"), strict=True):
        for op, label in CURVES.items():
            names = [f"{host}_{op}_of_{size}" for size in SIZES]
            ratios = [min(rows[n][peer] for rows in medians.values() if n in rows) for n in names]
            panel.loglog(list(SIZES.values()), ratios, "o-", label=label, markersize=4)
        panel.axhline(1, color="black", linewidth=0.8)
        panel.set(title=f"against {peer}", xlabel="elements")
        panel.yaxis.set_major_formatter("{x:g}x")
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="times as fast with xla_ops")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def gpu_table(run):
    lines = [f"| row | {' | '.join(GPU_COLUMNS)} |", "|---|" + "---:|" * len(GPU_COLUMNS)]
    for name, row in run["rows"].items():
        figures = gpu_figures(row["ms"])
        cells = (cell(figures[column]) if column in figures else "" for column in GPU_COLUMNS)
        lines.append(f"| {name} | {' | '.join(cells)} |")
    setup = "; ".join(map(" ".join, run["environment"].items()))
    return f"- {setup}; {run['megabytes']:.0f} MB\n\n" + "\n".join(lines)


def new_tables(runs):
    """Yield the page, the marker and the text of each table for which there are results."""
    for run in runs:
        if "megabytes" in run:  # It comes from `benchmarks.gpu`.
            yield "accelerators.md", "table of a GPU", gpu_table(run)
    default, warm = (with_allocator(runs, allocator) for allocator in ("default", "warm"))
    for marker, (_, labels) in TABLES.items():
        leading = {v: headlines(rows, marker) for v, rows in medians_by_version(default).items()}
        if row_names(leading):
            text = table(leading, lambda name, labels=labels: f"{labels[name]} (`{name}`)")
            yield "performance.md", marker, text
        rest = {v: every_figure(rows, marker) for v, rows in medians_by_version(warm).items()}
        if row_names(rest):
            yield "measurements.md", marker, f"{setups(warm)}\n\n{table(rest)}"


def with_allocator(runs, allocator):
    return [run for run in runs if run["environment"].get("allocator") == allocator]


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="runs of one JAX version are merged")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder of the manual")
    options = parser.parse_args(argv)
    if missing := [path for path in options.results if not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    runs, texts = [json.loads(path.read_text()) for path in options.results], {}
    for name, marker, new in new_tables(runs):
        page = options.docs / name
        if not page.is_file():
            parser.error(f"there is no file {page}")
        marked = re.compile(rf"(?s)(<!-- {marker} -->\n).*?(<!-- end of table -->)")
        text = texts.get(page) or page.read_text(encoding="utf-8")
        texts[page], found = marked.subn(rf"\1\n{new}\n\n\2", text)
        if not found:
            parser.error(f"{name} needs the lines <!-- {marker} --> and <!-- end of table -->")
    medians = medians_by_version(with_allocator(runs, "default"))
    points = itertools.product(("numpy", "torch"), CURVES, SIZES)
    if {f"{host}_{op}_of_{size}" for host, op, size in points} <= set(row_names(medians)):
        draw_curves(medians, options.docs / "sizes.png")
    elif not texts:
        parser.error("no table shows these rows with this allocator")
    if {name for *_, labels in CHART.values() for name in labels} <= set(row_names(medians)):
        draw(medians, options.docs / "performance.png")
    for page, text in texts.items():
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
