from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from al_lightning import datamodules
from al_lightning.datamodules import ImageFolderDataModule, folder
from al_lightning.labels import Ledger, LedgerError
from al_lightning.methods import TOD, Supervised
from al_lightning.ops.networks import SmallConvNet
from al_lightning.selection import COD
from tests import toy
from tests.published import write_published_files

COLOURS = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}


def save(path, colour="red", shade=0):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (20, 20), tuple(abs(c - shade) for c in COLOURS[colour])).save(path)


def flat_folder(count=40):
    for number in range(count):
        save(f"images/{number:03}.png", list(COLOURS)[number % 3], shade=number)


def colour_of(path):
    return ["red", "green", "blue"][np.asarray(Image.open(path))[0, 0].argmax()]


def pixels(data, position):
    return data.datasets.scoring[position][0]


def test_a_folder_by_class_simulates_its_own_labels():
    for split in ("train", "test"):
        for colour in COLOURS:
            for number in range(12):
                save(f"{split}/{colour}/deep/{number}.PNG", colour, number)
    data = ImageFolderDataModule("train", test="test", image_size=16, steps_per_epoch=15)
    loop, _, _ = toy.run(COD(), module=TOD(SmallConvNet(3, width=4), lr=0.02), data=data, epochs=1)
    assert data.pool.classes == list(COLOURS)
    labels = Ledger(loop.ledger_path).labels()
    assert all(sample.startswith(f"{label}/deep/") for sample, label in labels.items())
    assert loop.history[-1]["metrics"]["test_accuracy"] == 1


@pytest.mark.parametrize("memory_limit", [10**9, 0])
def test_labels_stay_on_their_images_as_the_folder_changes(memory_limit):
    class Checked(Supervised):
        def losses(self, batch):
            assert torch.equal(2 - batch.labeled[0].mean((2, 3)).argmax(1), batch.labels)
            return super().losses(batch)

    def oracle(names):
        asked.extend(names)
        return [colour_of(root / name) for name in names]

    flat_folder()
    asked, root = [], Path("images")
    for rounds in (1, 2, 3):
        data = ImageFolderDataModule(
            root, classes=list(COLOURS), image_size=16, memory_limit=memory_limit
        )
        module = Checked(SmallConvNet(3, width=4))
        toy.run(COD(), [10, 20, 30][:rounds], module, data, 1, oracle=oracle, ledger="labels.db")
        save(root / f"0 sorts first {rounds}.png", "green")
        root = root.rename(f"moved {rounds}")
    assert len(set(asked)) == len(asked) == 30


def test_another_folder_with_the_same_names_is_another_pool():
    def run():
        data = ImageFolderDataModule("images", image_size=16)
        module = Supervised(SmallConvNet(3, width=4))
        toy.run(None, [4], module, data, 1, oracle=lambda ids: [0] * 4, ledger="labels.db")

    flat_folder()
    run()
    for number in range(40):
        save(f"images/{number:03}.png", "red", shade=100 + number)
    with pytest.raises(LedgerError, match="another pool"):
        run()


def test_a_label_does_not_pass_to_another_image_of_the_same_name():
    def run():
        data = ImageFolderDataModule("images", image_size=16)
        module = Supervised(SmallConvNet(3, width=4))
        toy.run(None, [4], module, data, 1, oracle=lambda ids: [0] * 4, ledger="labels.db")
        return data.pool.ids(data.pool.labeled)

    flat_folder()
    replaced, *others = run()
    save(f"images/{replaced}", "red", shade=200)
    assert run() == others
    Path("images", others[0]).rename("images/z.png")
    assert run() == [*others[1:], "z.png"]
    assert len(Ledger("labels.db").entries()) == 4


def test_a_large_folder_tries_only_new_and_changed_files_again(monkeypatch):
    def opened():
        tried = []
        monkeypatch.setattr(folder, "try_decoding", lambda p: tried.append(p.name) or real(p))
        return len(ImageFolderDataModule("images", memory_limit=0).pool), sorted(tried)

    real = folder.try_decoding
    flat_folder(3)
    assert opened() == (3, ["000.png", "001.png", "002.png"])
    assert opened() == (3, [])
    save("images/new.png")
    Path("images/001.png").write_text("no longer an image")
    with pytest.warns(UserWarning, match="001.png"):
        assert opened() == (3, ["001.png", "new.png"])


@pytest.mark.parametrize("memory_limit", [10**9, 0])
def test_unreadable_files_are_listed_and_skipped(memory_limit):
    flat_folder(8)
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save("whole.jpg")
    Path("images/001 cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:-900])
    Path("images/002 empty.jpg").touch()
    Path("images/notes.txt").touch()
    save("images/.thumbnails/a.png")
    data = ImageFolderDataModule("images", image_size=8, memory_limit=memory_limit)
    with pytest.warns(UserWarning, match=r"unreadable \(2\): '001 cut.jpg'|notes.txt"):
        assert data.pool.names == [f"{number:03}.png" for number in range(8)]
    assert sorted(path.name for path in data.unreadable) == ["001 cut.jpg", "002 empty.jpg"]
    assert {path.name for path in data.left_out.keys() - data.unreadable} == {
        ".thumbnails",
        "notes.txt",
    }
    assert [int(pixels(data, row).max()) for row in range(8)] == list(range(255, 247, -1))


def test_images_as_people_keep_them_become_upright_rgb():
    Path("images").mkdir()
    Image.new("L", (9, 9), 128).save("images/a.png")
    Image.fromarray(np.full((9, 9), 128 * 257, dtype=np.uint16)).save("images/b.png")
    Image.new("RGBA", (8, 8), (0, 0, 0, 127)).save("images/c.png")
    Image.new("CMYK", (8, 8), (127, 127, 127, 0)).save("images/d.tiff")
    lying, exif = Image.new("L", (8, 8)), Image.Exif()
    lying.paste(255, (0, 0, 4, 8))
    exif[0x0112] = 6
    lying.save("images/e.png", exif=exif)
    data = ImageFolderDataModule("images", image_size=8)
    assert [pixels(data, row).unique().tolist() for row in range(4)] == [[128]] * 4
    assert pixels(data, 4)[:, :4].all()


@pytest.mark.parametrize("memory_limit", [10**9, 0])
def test_the_whole_frame_is_seen_unless_a_crop_is_asked_for(memory_limit):
    Path("images").mkdir()
    Image.new("L", (32, 16), 255).save("images/a.png")
    for options, column in [({}, [128, 255, 255, 128]), ({"fit": "crop"}, [255] * 4)]:
        data = ImageFolderDataModule("images", image_size=4, memory_limit=memory_limit, **options)
        assert pixels(data, 0)[0, :, 0].tolist() == column


@pytest.mark.parametrize("memory_limit", [10**9, 0])
def test_every_split_is_scaled_by_the_levels_of_the_pool(memory_limit):
    for name, value in {"pool/a": 4000, "pool/b": 1024, "held/a": 1024, "more/a": 32}.items():
        Path(name).mkdir(parents=True)
        Image.fromarray(np.full((8, 8), value, np.uint16)).save(f"{name}/1.png")
    data = ImageFolderDataModule(
        "pool", val="held", extra="more", image_size=8, memory_limit=memory_limit
    )
    with pytest.warns(UserWarning, match="more: .* 1 nearly black or white: 'a/1.png'"):
        splits = data.datasets.splits
    assert data.levels == {"low": 0, "high": 4096}
    images = [splits.train[0], splits.train[1], splits.val[0], splits.extra[0]]
    assert [each[0].unique().item() for each in images] == [250, 64, 64, 2]
    assert data.preview(1).getpixel((0, 0)) == (64, 64, 64)


@pytest.mark.parametrize("options", [{}, {"val": "data/valid"}, {"classes": ["green", "red"]}])
def test_split_folders_are_the_pool_and_the_held_out_sets(options):
    for shade, split in enumerate(["train", "valid", "test"]):
        for colour in ("green", "red"):
            save(f"data/{split}/{colour}/1.png", colour, shade)
    data = ImageFolderDataModule("data", image_size=8, **options)
    assert data.pool.names == ["train/green/1.png", "train/red/1.png"]
    assert data.pool.classes == ["green", "red"]
    splits = data.datasets.splits
    for shade, split in enumerate([splits.train, splits.val, splits.test]):
        assert [(int(x.max()), int(y)) for x, y in split] == [(255 - shade, 0), (255 - shade, 1)]


def test_a_test_folder_with_no_classes_stays_out_of_the_pool():
    for name in ("train/green/1.png", "train/red/1.png", "test/1.png"):
        save(f"data/{name}")
    data = ImageFolderDataModule("data", image_size=8)
    with pytest.warns(UserWarning, match="held out.*'test/1.png'"):
        assert (len(data.pool), data.held_out_sizes) == (2, {})


def test_trains_are_a_class_beside_buses():
    for name in ("train", "bus", "car"):
        save(f"data/{name}/1.png")
    assert ImageFolderDataModule("data", image_size=8).pool.classes == ["bus", "car", "train"]


def test_own_transforms_get_pil_images():
    flat_folder(4)
    data = ImageFolderDataModule(
        "images", labeled={"001.png": 1}, eval_transform=transforms.ToTensor()
    )
    ((x, y),) = data.train_dataloader()
    assert (x.shape, y.tolist()) == ((1, 3, 20, 20), [1])


def test_folder_mistakes_are_named():
    save("images/red/a.png")
    save("held/pink/a.png")
    save("only/test/red/a.png")
    Path("empty").mkdir()
    for arguments, message in [
        ({"root": "absent"}, "no folder absent"),
        ({"root": "only"}, "only in 'test', which are held out"),
        ({"root": "images", "fit": "fill"}, "not 'fill'"),
        ({"root": "empty"}, "no readable images"),
        ({"root": "images", "test": "held"}, "which are 'red'"),
        ({"root": "images", "test": "images/red"}, "would be in the pool"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            ImageFolderDataModule(**arguments).setup("fit")


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100", "SVHN", "FashionMNIST", "Caltech101"])
def test_ready_datamodules_read_the_published_formats(name, monkeypatch):
    images = write_published_files(name, monkeypatch)
    data = getattr(datamodules, f"{name}DataModule")(".", download=False, val_size=2)
    network = SmallConvNet(10, channels=1 if name == "FashionMNIST" else 3, width=2)
    loop, _, _ = toy.run(COD(), [4, 8], Supervised(network), data, 1)
    assert {"val_accuracy", "test_accuracy"} <= loop.history[-1]["metrics"].keys()
    assert set(data.pool.labels.values()) <= {0, 1, 2}
    if name != "Caltech101":
        image, target = data.datasets.splits.test[4]
        assert (image[0].tolist(), target) == (images[4, 0].tolist(), 1)


def test_cityscapes_keeps_the_19_evaluated_classes(monkeypatch):
    stored = torch.from_numpy(write_published_files("Cityscapes", monkeypatch)[0, 0] % 34)
    _, mask = datamodules.CityscapesDataModule(".").datasets.scoring[0]
    assert mask.unique().tolist() == [*range(19), 255]
    road, bicycle, parking = 7, 33, 9
    assert [mask[stored == each].unique().item() for each in (road, bicycle, parking)] == [
        0,
        18,
        255,
    ]
