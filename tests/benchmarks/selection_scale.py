"""Time and peak memory of every selector, from a thousand rows to a million.

    python -m tests.benchmarks.selection_scale [--rows N ...] [--selectors NAME ...]

The data is synthetic: 384 features around 2,000 centres of uneven sizes, which gather in 10
classes. 100 rows are labeled, and 1,000 are picked (a tenth of a smaller pool).
"""

import argparse

import torch

from al_lightning import select, selection
from tests.benchmarks.selection_tools import measure, print_header, print_row

WIDTH, CENTRES, CLASSES = 384, 2000, 10


def clustered_features(rows, width=WIDTH):
    classes = torch.randn(CLASSES, width)
    centres = classes.repeat(CENTRES // CLASSES, 1) + torch.randn(CENTRES, width)
    sizes = torch.randn(CENTRES).exp()
    features = torch.randn(rows, width)
    for block in features.split(10_000):
        block += centres[sizes.multinomial(len(block), replacement=True)]
    return features


def synthetic(name, rows):
    if name == "features":
        return clustered_features(rows)
    if name in ("dropout_logits", "committee_logits"):
        return torch.randn(rows, 20, CLASSES)
    return torch.randn(rows, CLASSES) if name.endswith("logits") else torch.randn(rows)


def prepare(name, rows):
    torch.manual_seed(0)
    selector = getattr(selection, name)()
    inputs = {need: synthetic(need, rows) for need in selector.needs or ["logits"]}
    return lambda: select(selector, min(1000, rows // 10), labeled=range(100), **inputs).numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="not read, as the data is synthetic")
    parser.add_argument("--rows", nargs="+", type=int, default=[10**3, 10**4, 10**5, 10**6])
    parser.add_argument("--selectors", nargs="+", default=selection.__all__)
    arguments = parser.parse_args()
    print_header("Rows", *(f"{rows:,}" for rows in arguments.rows))
    for name in arguments.selectors:
        costs = [measure(prepare, name, rows)[1:] for rows in arguments.rows]
        print_row(f"`{name}`", *(f"{seconds:.2f} s, {peak:.1f} GB" for seconds, peak in costs))


if __name__ == "__main__":
    main()
