import os
import subprocess
import sys
from pathlib import Path

import pytest

from al_lightning.inputs.listing import Listing, list_images
from al_lightning.inputs.split_folders import SplitFolders


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_all_that_is_left_out_is_named_but_litter(monkeypatch):
    def scandir(folder):
        if Path(folder).name == "locked":  # permissions do not hold for the root user
            raise PermissionError(13, "Permission denied")
        return real(folder)

    touch("a.JPG", "b/c.avif", "clip.mov", "scan.pdf", "d.CR2", "notes.txt", "LICENSE", ".e.png")
    touch(".old/deep/f.png", "locked/g.png", ".git/HEAD", ".gitignore")
    touch(".DS_Store", "b/Thumbs.db", "__MACOSX/a.JPG", "._a.JPG")
    Path("download").write_bytes(b"\xff\xd8\xff\xe0")
    Path("gone.png").symlink_to("nowhere")
    Path("b/back").symlink_to("..")
    real = os.scandir
    monkeypatch.setattr(os, "scandir", scandir)
    listing = list_images(Path())
    assert listing.names == ["a.JPG", "b/c.avif", "download"]
    assert listing.left_out == {
        "clip.mov": "video",
        "scan.pdf": "PDF or drawing",
        "d.CR2": "camera RAW",
        "notes.txt": "not an image",
        "LICENSE": "not an image",
        ".e.png": "hidden image",
        ".old/": "hidden folder with images",
        "locked/": "folder that cannot be listed: Permission denied",
        "gone.png": "broken link",
        "b/back/": "folder already listed under another name",
    }
    assert all(repr(name) in listing.notice() for name in listing.left_out)


def test_a_common_kind_crowds_out_no_other():
    touch("a.png", "z.mp4", "z.xml", *(f"{number}.txt" for number in range(1200)))
    failures = {"a.png": "cut short", "b.dcm": "Install it with: pip install x"}
    listing = list_images(Path()).without(failures)
    assert listing.names == []
    assert listing.notice().splitlines() == [
        "Left out:",
        "  not an image (1,201): '0.txt', '1.txt', 'z.xml' and 1,198 more",
        "  unreadable (1): 'a.png' (cut short)",
        "  missing package (1): 'b.dcm' (Install it with: pip install x)",
        "  video (1): 'z.mp4'",
    ]
    assert Listing(["a.png"]).notice() is None


def test_listing_loads_no_heavy_package():
    program = (
        "import sys, al_lightning.inputs.listing, al_lightning.inputs.split_folders;"
        "print({'torch', 'PIL', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("folders", "classes", "pool"),
    [
        ("train/a val/a test/a", "", {"train/a": "a"}),
        ("Training_Set/a Validation/a test1", "", {"Training_Set/a": "a"}),
        ("train/a train/b", "", {"train/a": "a", "train/b": "b"}),
        ("train test", "", {"train": None}),
        ("train/a unlabeled/x", "", {"train/a": "a", "unlabeled/x": None}),
        ("train/a val/a misc", "", {"train/a": "a", "misc": None}),
        ("a b test/a", "", {"a": "a", "b": "b"}),
        ("train bus car", "", {"train": "train", "bus": "bus", "car": "car"}),
        ("train/steam bus/city", "", {"train/steam": "train", "bus/city": "bus"}),
        ("train test", "train test", {"train": "train", "test": "test"}),
        (
            "train/train train/bus val/bus",
            "train bus",
            {"train/train": "train", "train/bus": "bus"},
        ),
    ],
)
def test_splits_are_told_from_classes(folders, classes, pool):
    found = SplitFolders([f"{f}/1.png" for f in folders.split()], classes.split().__contains__)
    assert {name.removesuffix("/1.png"): found.class_of(name) for name in found.pool} == pool
    assert (found.notice() is None) == (len(pool) == len(folders.split()))


@pytest.mark.parametrize("folder", ["test", "cat/val"])
def test_a_doubtful_folder_enters_the_pool_only_with_a_word(folder):
    names = ["cat/1.png", "dog/1.png", f"{folder}/1.png"]
    assert SplitFolders(names).pool == names
    assert f"includes the images in {folder!r}" in SplitFolders(names).notice()
    assert SplitFolders(names, {"test", "val"}.__contains__).notice() is None
