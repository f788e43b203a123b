import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from al_lightning.callbacks import Acquisition, LossDiagnostics
from al_lightning.callbacks.diagnostics import diagnose
from al_lightning.callbacks.run import Run
from al_lightning.core.task import as_task
from al_lightning.datamodules import SegmentationFolderDataModule
from al_lightning.labels import Ledger
from al_lightning.methods import TOD, FixMatch, MeanTeacher
from al_lightning.report import plot_loss_estimation
from al_lightning.selection import COD, Entropy
from tests import toy

SIDE = 16


def scenes(root, count, masks=True):
    """Each pixel's class is its colour channel. The top row has none, marked by 3."""
    rng, truth = np.random.default_rng(count), {}
    for number in range(count):
        mask = rng.integers(3, size=(2, 2), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        files = {"images": (255 * np.eye(3)[mask]).astype(np.uint8), "masks": mask}
        mask[0] = 3
        truth[f"{number}.bmp"] = np.where(mask == 3, 255, mask)
        for kind, suffix in [("images", "bmp"), ("masks", "png")][: 1 + masks]:
            Path(root, kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(files[kind]).save(Path(root, kind, f"{number}.{suffix}"))
    return truth


def folder(**options):
    return SegmentationFolderDataModule("train", image_size=SIDE, ignore_index=3, **options)


@pytest.mark.parametrize("method", [TOD, MeanTeacher, FixMatch])
@pytest.mark.parametrize("masks", [True, False])
def test_a_folder_trains_from_its_masks_or_an_oracles(method, masks):
    truth, _ = scenes("train", 12, masks), scenes("test", 5)
    oracle = None if masks else lambda names: [truth[name] for name in names]
    module, data = method(nn.Conv2d(3, 3, 1), lr=0.2), folder(test="test", steps_per_epoch=10)
    loop, _, _ = toy.run(COD(), [3, 6, 9], module, data, 1, oracle=oracle)
    assert loop.history[-1]["metrics"]["test_miou"] == 1
    stored = Ledger(loop.ledger_path).labels()
    assert all(m is None if masks else np.array_equal(m, truth[n]) for n, m in stored.items())


def test_a_missing_mask_is_named():
    scenes("train", 3)
    Path("train/masks/1.png").unlink()
    with pytest.raises(ValueError, match="no mask for '1'"):
        folder().setup("fit")


def photo(name, tag=1, mask="upright", size=(32, 16)):
    """A bright corner, which is class 1. The mask is `upright`, `stored`, or `tagged` too."""
    stored, exif = Image.new("L", size), Image.Exif()
    stored.paste(1, (0, 0, size[0] // 2, size[1] // 2))
    exif[0x0112] = tag
    for kind in ("images", "masks"):
        Path("train", kind, name).parent.mkdir(parents=True, exist_ok=True)
    stored.save(f"train/masks/{name}.png", exif=exif)
    stored.point(lambda value: 255 * value).save(f"train/images/{name}.png", exif=exif)
    if mask != "tagged":
        with Image.open(f"train/masks/{name}.png") as file:
            drawn = ImageOps.exif_transpose(file) if mask == "upright" else stored
        drawn.save(f"train/masks/{name}.png")


def masks_match(data):
    pairs = [data.datasets.scoring[row] for row in range(len(data.pool))]
    return all(torch.equal((x[0] > 128)[y != 255], y[y != 255] == 1) for x, y in pairs)


@pytest.mark.parametrize("fit", ["crop", "pad"])
@pytest.mark.parametrize("mask", ["upright", "stored", "tagged"])
def test_masks_follow_their_images_turn(mask, fit):
    for tag in range(1, 9):
        photo(str(tag), tag, mask)
    assert masks_match(folder(fit=fit))


@pytest.mark.parametrize("mask", ["upright", "stored"])
@pytest.mark.parametrize(("tag", "size"), [(3, (32, 16)), (6, (16, 16))])
def test_a_mask_that_fits_either_way_needs_a_word(mask, tag, size):
    photo("a", tag, mask, size)
    with pytest.raises(ValueError, match="a.png.* Pass masks_drawn_on="):
        folder().setup("fit")
    assert masks_match(folder(masks_drawn_on=mask))


def test_a_mask_may_have_another_resolution_but_not_another_shape():
    photo("a")
    Image.open("train/masks/a.png").resize((64, 32), Image.NEAREST).save("train/masks/a.png")
    assert masks_match(folder())
    Image.new("L", (16, 32)).save("train/masks/a.png")
    with pytest.raises(ValueError, match="a.png is 16x32 and its image 32x16"):
        folder().setup("fit")


def test_padding_has_no_class_in_a_mask_file_or_an_oracles_answer():
    photo("a")
    from_file = folder(fit="pad").datasets.scoring[0][1]
    shutil.rmtree("train/masks")
    ((_, answered),) = folder(
        fit="pad", labeled={"a.png": np.ones((16, 16), int)}
    ).train_dataloader()
    for mask in (from_file, answered[0]):
        assert (mask == 255).sum(1).tolist() == [16] * 4 + [0] * 8 + [16] * 4


def test_split_folders_below_images_stay_out_of_the_pool():
    for name in ("training/a", "validation/b", "test/c"):
        photo(name)
    shutil.rmtree("train/masks/test")
    with pytest.warns(UserWarning, match="no masks.*'test/c.png'"):
        assert (data := folder()).pool.names == ["training/a.png"]
    assert data.held_out_sizes == {"val": 1}


def test_ignored_pixels_do_not_count():
    logits, labels = torch.randn(2, 3, 4, 4), torch.randint(3, (2, 4, 4))
    labels[0, :2], labels[1] = 255, 255
    expected = nn.functional.cross_entropy(logits[:1, :, 2:], labels[:1, 2:])
    assert as_task("segmentation").losses(logits, labels).tolist() == pytest.approx(
        [expected.item(), 0]
    )


@pytest.mark.parametrize("selector", [COD(), Entropy()])
def test_scoring_never_holds_more_than_a_batch_of_pixels(selector, monkeypatch):
    class LiveFloats(TorchDispatchMode):
        most = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if torch.is_tensor(result) and result.is_floating_point():
                storage = result.untyped_storage()
                live[storage._weak_ref()] = storage.nbytes()
                alive = [
                    size for ref, size in live.items() if not torch.UntypedStorage._expired(ref)
                ]
                self.most = max(self.most, sum(alive))
            return result

    def measured(*arguments):
        live.clear()
        with LiveFloats() as watch:
            answered = ask(*arguments)
        peaks.append(watch.most)
        return answered

    peaks, live, ask = [], {}, Run._ask
    monkeypatch.setattr(Run, "_ask", measured)
    for count in (16, 96):
        scenes("train", count)
        trainer = toy.trainer(Acquisition(selector, [2, 4, 6], 1))
        trainer.fit(TOD(nn.Conv2d(3, 3, 1)), datamodule=folder(steps_per_epoch=1))
    one_image = 3 * SIDE * SIDE * 4
    assert 4 * one_image < peaks[2] <= peaks[5] < peaks[2] + 5 * one_image


def test_diagnosis_by_hand():
    losses = torch.arange(100.0)
    same, opposite = diagnose(losses, losses, 0), diagnose(-losses, losses, 0)
    assert same["band_losses"] == [97, 92, 84.5, 64.5, 24.5]
    assert (same["overlaps"], opposite["overlaps"]) == ([1] * 6, [0] * 6)
    assert opposite["rank_correlation"] == pytest.approx(-1)


def test_diagnostics_report_and_change_nothing():
    diagnostics, module = LossDiagnostics(), TOD(toy.network())
    loop = Acquisition(COD(), [10, 20, 30], 2)
    toy.trainer(loop, diagnostics).fit(module, datamodule=toy.pool())
    plain, other, _ = toy.run(COD(), module=TOD(toy.network()))
    assert toy.picks(loop) == toy.picks(plain)
    assert toy.same_weights(module, other)

    _, first, data = toy.run(COD(), [10], TOD(toy.network()))
    x, y = (each[data.pool.unlabeled] for each in toy.blobs())
    true_loss = nn.functional.cross_entropy(first(x), y).item()
    assert [each["cycle"] for each in diagnostics.diagnoses] == [0, 1]
    assert diagnostics.diagnoses[0]["mean_loss"] == pytest.approx(true_loss)
    plot_loss_estimation(diagnostics.diagnoses, "plot.png")
    assert Image.open("plot.png").width > 1000
