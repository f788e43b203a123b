import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.core.batch import Batch
from al_lightning.core.scan import Scan
from al_lightning.datamodules import DomainShiftDataModule
from al_lightning.methods import TQS
from al_lightning.methods.tqs import Committee, worst_perturbation
from al_lightning.ops.networks import SmallConvNet
from al_lightning.selection import CLUE, TransferableQuery
from tests import toy
from tests.test_image_datamodules import COLOURS, save


def shifted(**options):
    x, y = toy.blobs(100, seed=2)
    return DomainShiftDataModule(
        toy.held_out(60), TensorDataset(x + 3, y), batch_size=16, **options
    )


def scan_of(heads, domain):
    logits = {
        "committee_logits": torch.tensor(heads).log(),
        "domain_logit": torch.tensor(domain).logit(),
    }
    return Scan(logits, torch.zeros(len(domain), dtype=torch.bool))


def test_the_three_scores():
    scan = scan_of([[[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.3, 0.6, 0.1]]], [0.5])
    parts = [part.item() for part in TransferableQuery().parts(scan).values()]
    assert parts == pytest.approx([0.133333, 0.7, 0.822578], abs=1e-5)
    assert TransferableQuery().score(scan) == pytest.approx(1.655911, abs=1e-5)
    parts = TransferableQuery().parts(scan_of([[[0.5, 0.5]] * 2] * 4, [0, 0.5, 0.75, 1]))
    assert parts["domainness"].tolist() == pytest.approx(
        [0.172422, 0.822578, 1, 0.822578], abs=1e-5
    )
    assert (parts["committee"].tolist(), parts["uncertainty"].tolist()) == ([0] * 4, [1] * 4)


def test_the_draw_is_proportional_among_the_shortlist():
    scan = Scan({"score": torch.tensor([3, 2, 1, 0.9])}, torch.zeros(4, dtype=torch.bool))
    picks = torch.cat([TransferableQuery(shortlist=1.5)(scan, 2, seed) for seed in range(1500)])
    shares = (picks.bincount(minlength=4) / 1500).tolist()
    assert shares == pytest.approx([0.85, 0.7333, 0.4167, 0], abs=0.04)
    with pytest.raises(ValueError, match="2 or more heads"):
        select(
            TransferableQuery(), 1, committee_logits=torch.ones(3, 4), domain_logit=torch.ones(3)
        )


def test_the_worst_step_crosses_the_boundary_squarely():
    committee, features = Committee(main := nn.Linear(6, 2), 3), torch.randn(4, 6)
    steps = worst_perturbation(committee, features, 0.1)
    across = (committee.weight + main.weight).diff(dim=1)[:, 0]
    torch.testing.assert_close(F.cosine_similarity(steps, across, dim=2).abs(), torch.ones(4, 3))
    torch.testing.assert_close(
        steps.norm(dim=2), 0.1 * features.norm(dim=1, keepdim=True).expand(4, 3)
    )
    assert not worst_perturbation(committee, features, 0).any()


@pytest.mark.parametrize("joint", [False, True])
def test_only_the_main_loss_shapes_the_features_unless_joint(joint):
    module = TQS(toy.network(8), 3, joint=joint)
    toy.trainer(max_epochs=1).fit(module, datamodule=shifted())
    module.zero_grad()
    x, y = toy.blobs(8)
    terms = module.train().losses(
        Batch(torch.arange(100, 104), (x[:4],), y[:4], torch.arange(4), (x[4:],))
    )
    (terms["committee"] + terms["adversarial"] + terms["domain"]).backward()
    assert module.head.weight.grad is None
    assert (module.network[0].weight.grad is not None) == joint
    assert module.domain_head.weight.grad.any()


@pytest.mark.parametrize("selector", [TransferableQuery(), CLUE()])
def test_held_out_target_samples_are_never_queried_or_trained_on(selector):
    class Watched(TQS):
        def losses(self, batch):
            seen.update(batch.labeled_ids.tolist(), batch.unlabeled_ids.tolist())
            return super().losses(batch)

    seen = set()
    loop, module, data = toy.run(
        selector, [0, 40, 80], Watched(nn.Identity(), 3, lr=0.01), shifted(), 4
    )
    held_out = data.datasets.splits.test
    assert len(held_out) == 20
    assert seen == set(range(160)) - set(held_out.indices)
    x, y = held_out.dataset.tensors
    right, metrics = (module(x).argmax(1) == y).float(), loop.history[-1]["metrics"]
    assert metrics["test_accuracy"] == pytest.approx(right[held_out.indices].mean().item())
    assert metrics["test_whole_target_accuracy"] == pytest.approx(right.mean().item())
    if isinstance(selector, TransferableQuery):
        assert {
            f"picked_score_{name}" for name in ("committee", "uncertainty", "domainness")
        } < metrics.keys()
        source, target = (module.scan(each, ())["domain_logit"].mean() for each in (x - 3, x))
        assert source < 0 < target


def test_a_users_module_trains_on_the_source_too():
    _, module, _ = toy.run(budgets=[0, 4], module=toy.users_module(), data=shifted(), epochs=1)
    assert [sum(len(y) for epoch, _, y in module.seen if epoch == e) for e in (0, 1)] == [60, 64]
    with pytest.raises(ValueError, match="exceeds the pool of 80"):
        toy.run(budgets=[81], data=shifted())


@pytest.mark.parametrize("inner", ["images/", ""], ids=["Office-31", "Office-Home and VisDA"])
def test_published_folders(inner, tmp_path):
    for domain in ("Art", "Real World"):
        for colour in COLOURS:
            for number in range(8):
                save(f"{domain}/{inner}{colour}/frame_{number}.jpg", colour, number)
        (tmp_path / domain / "image_list.txt").touch()
    data = DomainShiftDataModule("Art", "Real World", image_size=16, batch_size=8)
    loop, _, _ = toy.run(
        TransferableQuery(), [0, 3], TQS(SmallConvNet(3, width=4).stages, 3, lr=0.02), data, 6
    )
    assert data.pool.classes == list(COLOURS)
    assert [each.fit for each in data.domains] == ["crop", "crop"]
    assert all(name.split("/")[0] in COLOURS for name in loop.history[1]["picks"])
    assert loop.history[-1]["metrics"]["test_accuracy"] == 1
