"""Each paper's config, for a few steps, on tiny files in its dataset's published format."""

from pathlib import Path

import pytest
import timm
import torch
import yaml

from al_lightning.cli import main
from al_lightning.cli.fit import PRESETS
from al_lightning.labels import Ledger
from al_lightning.methods import TOD
from al_lightning.ops.paper_networks import CNN13, DRN22, ResNet18, WideResNet28
from tests.published import write_published_files

QUICK = ["tod-cifar10", "fixmatch-cifar10"]


def shortened(name, monkeypatch):
    config = yaml.safe_load(PRESETS[name].read_text())
    dataset = config["data"]["class_path"].removesuffix("DataModule")
    write_published_files(dataset, monkeypatch)
    data, loop = config["data"]["init_args"], config["trainer"]["callbacks"][0]["init_args"]
    network = config["model"]["init_args"]["network"]["init_args"]
    data.update(root=".", batch_size=2, unlabeled_batch_size=2, steps_per_epoch=1, num_workers=0)
    data.update({"crop": [32, 32]} if dataset == "Cityscapes" else {"download": False})
    if dataset == "DomainShift":
        folder = "caltech101/101_ObjectCategories"
        data.update(source=folder, target=folder, image_size=32)
        del data["root"], data["download"]
        network["size"], create = 32, timm.create_model
        monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **k: create(name, **k))
    if "checkpoint" in network:
        torch.save({"state_dict": ResNet18(0).state_dict(prefix="network.")}, network["checkpoint"])
    data.pop("labeled", None)
    loop.update(budgets=[4, 6][: len(loop["budgets"])], epochs_per_cycle=2, ledger="labels.db")
    network.pop("pretrained", None)
    Path("short.yaml").write_text(yaml.safe_dump(config))
    return loop["budgets"][-1]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n not in QUICK)) for n in PRESETS]
)
def test_a_preset_trains(name, monkeypatch):
    budget = shortened(name, monkeypatch)
    flags = ["enable_progress_bar=false", "logger=CSVLogger", "logger.save_dir=."]
    main(["fit", "--config", "short.yaml", *(f"--trainer.{flag}" for flag in flags)])
    assert len(Ledger("labels.db").labels()) == budget
    assert "cycle/labels" in next(Path("lightning_logs").rglob("metrics.csv")).read_text()
    if name == "tod-cifar10":
        assert TOD.load_from_checkpoint("labels.db.ckpt")(torch.zeros(2, 3, 32, 32)).shape == (
            2,
            10,
        )


def test_a_preset_goes_by_its_name(capsys):
    fast = ["--model.compiled=true", "--model.optimizer.fused=true"]
    with pytest.raises(SystemExit):
        main(["fit", "--config", "tod-svhn", "--model.weight=0.25", *fast, "--print_config"])
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["data"]["class_path"].endswith("SVHNDataModule")
    assert config["model"]["init_args"]["weight"] == 0.25
    assert config["model"]["init_args"]["compiled"]


@pytest.mark.parametrize(
    ("network", "millions"),
    [(ResNet18, 11.17), (CNN13, 3.12), (WideResNet28, 1.47), (DRN22, 15.89)],
)
def test_networks_have_their_published_sizes(network, millions):
    assert sum(each.numel() for each in network(10).parameters()) / 1e6 == pytest.approx(
        millions, abs=0.01
    )
