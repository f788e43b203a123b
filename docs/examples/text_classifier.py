"""Active learning for a Hugging Face text classifier, on a CSV file of `text` and `label`."""

import argparse
import csv
from pathlib import Path

import pytorch_lightning as pl
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD
from al_lightning.selection import BADGE


class TextClassifier(pl.LightningModule):
    """An ordinary module, which knows nothing of active learning."""

    def __init__(self, model, lr):
        super().__init__()
        self.model, self.lr = model, lr

    def forward(self, **batch):
        return self.model(**batch)

    def training_step(self, batch, batch_idx):
        return self(**batch).loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.lr)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
parser.add_argument("--budgets", nargs="+", type=int, default=[100, 200, 300])
parser.add_argument("--lr", type=float, default=5e-5)
parser.add_argument("--semi-supervised", action="store_true")
options = parser.parse_args()

pl.seed_everything(0)
rows = list(csv.DictReader(options.file.read_text("utf-8-sig").splitlines(keepends=True)))
classes = sorted({row["label"] for row in rows})
tokenizer = AutoTokenizer.from_pretrained(options.model)
items = [
    {**tokenizer(row["text"], truncation=True), "labels": classes.index(row["label"])}
    for row in rows
]
pool, test = torch.utils.data.random_split(items, [0.8, 0.2])
model = AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=len(classes))
module = (TOD if options.semi_supervised else TextClassifier)(model.train(), lr=options.lr)

# All that active learning adds: a datamodule and a callback.
padding = DataCollatorWithPadding(tokenizer)
data = PoolDataModule(pool, test=test, classes=classes, batch_size=16, collate_fn=padding)
loop = Acquisition(BADGE(), options.budgets, epochs_per_cycle=5)
pl.Trainer(max_epochs=-1, callbacks=[loop]).fit(module, datamodule=data)

for record in loop.history:
    print(record["labels"], "labels:", record["metrics"]["test_accuracy"])
