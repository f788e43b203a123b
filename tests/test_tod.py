import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning.core.batch import Batch
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD
from al_lightning.methods.tod import discrepancy_loss
from al_lightning.ops.teacher import Teacher
from tests import toy


def test_worked_check_of_the_loss():
    student, auxiliary, teacher = torch.tensor([[[2.0, 0]], [[1, 1]], [[0, 1]]])
    assert discrepancy_loss(student, teacher, auxiliary) == 1.5
    assert discrepancy_loss(student, teacher) == 1.25
    assert discrepancy_loss(student, teacher, (student + teacher) / 2) == 1.25


@pytest.mark.parametrize("two_heads", [False, True])
def test_the_whole_loss_matches_the_formula(two_heads):
    module = TOD(toy.network(), weight=0.3, two_heads=two_heads).eval()
    module.teacher.network.load_state_dict(toy.network(seed=1).state_dict())
    x, y = toy.blobs(8)
    expected = F.cross_entropy(module.network(x[:4]), y[:4])
    for part in x.split(4):
        s, t = module.network(part), module.teacher.network(part)
        a = module.auxiliary(module.network[:-1](part)) if two_heads else (s + t) / 2
        expected += 0.3 * ((s - a).square().mean() + (a - t).square().mean())
    losses = module.losses(Batch(torch.arange(4), (x[:4],), y[:4], torch.arange(4, 8), (x[4:],)))
    torch.testing.assert_close(sum(losses.values()), expected)


def test_the_teacher_starts_as_a_plain_mean():
    student = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(student.weight)
    teacher, values = Teacher(student), []
    for value in (3, 6, 9):
        nn.init.constant_(student.weight, value)
        teacher.follow(0.999)
        values.append(teacher.network.weight.item())
    assert values == pytest.approx([1.5, 3, 4.5])
    assert not teacher(torch.ones(1)).requires_grad


def test_the_teacher_follows_optimizer_steps_not_batches():
    module, data = TOD(toy.network()), toy.pool(labeled=range(10), steps_per_epoch=8)
    toy.trainer(max_epochs=1, accumulate_grad_batches=4).fit(module, datamodule=data)
    assert module.teacher.updates == 2


def test_the_teachers_batch_statistics_follow_the_data():
    x, y = toy.blobs()
    data = PoolDataModule(TensorDataset(x + 5, y), labeled=range(10), steps_per_epoch=30)
    module = TOD(nn.Sequential(nn.BatchNorm1d(toy.WIDTH), toy.network()))
    toy.trainer(max_epochs=1).fit(module, datamodule=data)
    norm = module.teacher.network[0]
    assert norm.running_mean[-1] == pytest.approx(5, abs=0.5)
    assert norm.num_batches_tracked.dtype == torch.int64


@pytest.mark.slow
def test_two_heads_train_under_inductor_as_they_do_uncompiled():
    def trained(compiled):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(toy.WIDTH, 8), nn.Tanh(), nn.Linear(8, toy.CLASSES))
        module = TOD(network, two_heads=True, strong_views=False, lr=0.02, compiled=compiled)
        toy.run(module=module, data=toy.pool(steps_per_epoch=3))
        assert not network[2]._forward_hooks
        return dict(module.named_parameters())

    torch.testing.assert_close(trained(True), trained(False), atol=1e-4, rtol=0)
