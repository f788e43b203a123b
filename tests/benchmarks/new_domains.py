"""TQS on the six PACS pairs, on frozen ResNet-18 features, with 5% of the target labeled."""

import math
from functools import partial
from itertools import permutations
from statistics import mean

import torch
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import DomainShiftDataModule
from al_lightning.methods import TQS
from al_lightning.report.curves import mean_and_spread
from al_lightning.selection import CLUE, Margin, Random, TransferableQuery
from tests.benchmarks.embeddings import DOMAINS, pacs_domain
from tests.benchmarks.harness import SEEDS, arguments, fit, remembered

PAIRS = list(permutations(DOMAINS, 2))
ARMS = {
    "Random": Random(),
    "Margin": Margin(),
    "CLUE": CLUE(),
    "TQS": TransferableQuery(),
    "TQS without committee": TransferableQuery(committee=0),
    "TQS without uncertainty": TransferableQuery(uncertainty=0),
    "TQS without domainness": TransferableQuery(domainness=0),
}


def adapt(source, target, selector, seed, **options):
    data = DomainShiftDataModule(
        TensorDataset(*source),
        TensorDataset(*target),
        eval_batch_size=4096,
        steps_per_epoch=60,
        seed=seed,
    )
    per_round = math.ceil(len(target[0]) / 100)
    loop = Acquisition(selector, range(0, 6 * per_round, per_round), 1, seed=seed)
    torch.manual_seed(seed)
    fit(TQS(nn.Identity(), 7, **options), data, loop)
    return [record["metrics"] for record in loop.history]


def run(folder, arm, source, target, seed):
    return adapt(pacs_domain(folder, source), pacs_domain(folder, target), ARMS[arm], seed)


if __name__ == "__main__":
    options = arguments(__doc__, seeds=SEEDS)
    names = [f"{source[0]}→{target[0]}".upper() for source, target in PAIRS]
    print(f"| Picks | {' | '.join(names)} | Mean | Paper's protocol |\n" + "|---" * 9 + "|")
    for title, arm, cycle in [("Source only", "Random", 0), *((arm, arm, -1) for arm in ARMS)]:
        runs = [
            [
                remembered(options.results, partial(run, options.data, arm, *pair, seed))[cycle]
                for pair in PAIRS
            ]
            for seed in options.seeds
        ]
        cells = [
            f"{100 * mean(each['test_accuracy'] for each in pair):.1f}"
            for pair in zip(*runs, strict=True)
        ]
        for metric in ("test_accuracy", "test_whole_target_accuracy"):
            cells.append(
                mean_and_spread([100 * mean(each[metric] for each in seed) for seed in runs])
            )
        print(f"| {title} | {' | '.join(cells)} |", flush=True)
