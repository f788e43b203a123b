"""From ids as files give them to the samples that they mean."""

from urllib.parse import quote

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from al_lightning.labels.files import SampleNames, position_in

PATHS = [
    "007.png",
    "12.png",
    "0012.png",
    "5.png",
    "=1+1.png",
    "é, 1.png",
    "100%25.png",
    "scan.v2.final.png",
    "twin.jpg",
    "twin.png",
    "Case.png",
    "case.png",
    "top.png",
    "train/top.png",
    "train/a.jpg",
    "train/cats/deep.jpg",
    "train/same.jpg",
    "val/same.jpg",
    "val/dog 1.png",
    "line 2/a+b#1.png",
]
names = SampleNames(PATHS, "photos")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[(path, path) for path in PATHS],
        ("'=1+1.png", "=1+1.png"),
        (" 007.PNG ", "007.png"),
        ("E\u0301, 1.png", "é, 1.png"),
        ("007", "007.png"),
        ("7", "007.png"),
        ("7.0", "007.png"),
        ("12", "12.png"),
        ("0012", "0012.png"),
        ("Case", "Case.png"),
        ("scan.v2.final", "scan.v2.final.png"),
        ("train/a", "train/a.jpg"),
        ("a", "train/a.jpg"),
        ("a.jpg", "train/a.jpg"),
        ("cats/deep.jpg", "train/cats/deep.jpg"),
        (".\\train\\a.jpg", "train/a.jpg"),
        ("photos/top.png", "top.png"),
        ("../photos/val/same.jpg", "val/same.jpg"),
        ("/home/ana/photos/top.png", "top.png"),
        ("/home/ana/batch 3/top.png", "top.png"),
        ("/home/ana/batch 3/train/top.png", "train/top.png"),
        ("/photos/old/train/a.jpg", "train/a.jpg"),
        ("C:\\Users\\Ana\\Bilder\\VAL\\same.JPG", "val/same.jpg"),
        ("\\\\nas\\share\\train\\cats\\deep", "train/cats/deep.jpg"),
        ("https://example.com/x/line%202/a%2Bb%231.png?sig=a/b#top", "line 2/a+b#1.png"),
        ("https://example.com/a.jpg", "train/a.jpg"),
        ("https://example.com/100%2525.png", "100%25.png"),
        ("file:///C:/pics/%C3%A9,%201.png", "é, 1.png"),
        ("s3://bucket/line 2/a+b#1.png", "line 2/a+b#1.png"),
        ("val/dog%201.png", "val/dog 1.png"),
        ("/data/local-files/?d=photos/line%202/a%2Bb%231.png", "line 2/a+b#1.png"),
        ("http://localhost:8080/data/local-files/?d=pics%5Cval%5Csame.jpg", "val/same.jpg"),
        ("/data/upload/1/3fa9c2d1-dog_1.png", "val/dog 1.png"),
        ("3fa9c2d1-ab1.png", "line 2/a+b#1.png"),
    ],
)
def test_the_one_sample_that_fits(written, meant):
    assert names(written) == meant


@pytest.mark.parametrize(
    "written",
    ["twin", "same.jpg", "same", "CASE.png", "/x/twin", "/data/upload/1/3fa9c2d1-top.png"],
)
def test_two_samples_are_never_guessed_between(written):
    with pytest.raises(ValueError, match="could be any of"):
        names(written)


@pytest.mark.parametrize(
    "written",
    [
        *["val/a.jpg", "/data/val/a.jpg", "https://example.com/val/a.jpg", "val/cats/deep.jpg"],
        *["other/5.png", "/x/val/5.png", "/x/photos/other/5.png", "other/train/a.jpg"],
        *["005", "7.png", "scan", "scan.v2", "a.png", "20260105-5.png", "/", "."],
    ],
)
def test_what_contradicts_every_sample_is_unknown(written):
    with pytest.raises(ValueError, match="unknown sample"):
        names(written)


def test_another_split_is_not_our_folder_under_another_name():
    train = SampleNames(["cat/1.jpg"], "train")
    assert train("/data/training/cat/1.jpg") == "cat/1.jpg"
    with pytest.raises(ValueError, match="unknown sample"):
        train("/data/val/cat/1.jpg")


def test_messages_are_short():
    with pytest.raises(ValueError, match="there is no sample id"):
        names("  ")
    with pytest.raises(ValueError, match=r"^unknown sample 'x{200}…'$"):
        names("x" * 5000)


def test_exact_ids_build_no_index(monkeypatch):
    monkeypatch.delattr("al_lightning.labels.files.sample_names.PathIndex")
    exact = SampleNames(iter(PATHS), "photos")
    assert [exact(path) for path in PATHS] == PATHS
    assert exact("/elsewhere/train/a.jpg") == "train/a.jpg"


part = st.text("abAB7 é#%+?", min_size=1, max_size=3).map(lambda text: f"x{text}x")


@seed(0)
@given(st.sets(st.lists(part, min_size=1, max_size=3).map(lambda parts: "/".join(parts) + ".png")))
def test_every_sample_is_found_by_each_of_its_addresses(paths):
    match = SampleNames(paths, "photos")
    for path in paths:
        assert match(path.removesuffix(".png")) == path
        assert match(f"/mnt/elsewhere/{path}") == path
        assert match("D:\\photos\\" + path.replace("/", "\\")) == path
        assert match(f"https://example.com/{quote(path)}?size=2") == path
        assert match(f"/data/local-files/?d=photos/{quote(path)}") == path


def test_positions():
    assert [position_in(text, 8) for text in ("7", "7.0", " 007 ", "0")] == [7, 7, 7, 0]
    for text in ("8", "-1", "7.5", "1e0", "a", "9" * 5000):
        with pytest.raises(ValueError, match="unknown sample .*; ids run from 0 to 7"):
            position_in(text, 8)
