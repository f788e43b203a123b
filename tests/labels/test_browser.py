"""The labeling page and the report, in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from al_lightning import Learner
from al_lightning.labels import Ledger
from tests.inputs.kinds import sentence_model
from tests.projects import START, cli, colour_of, exported, requested, sheet, squares

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver"),
]
MARKUP = '<img src=x onerror="window.ran=1">'


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    unused = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["headless", "no-first-run", *(f"disable-{each}" for each in unused)]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def texts(browser, selector):
    return [
        each.get_attribute("textContent")
        for each in browser.find_elements("css selector", selector)
    ]


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def open_page(browser, name="Ana", project="project"):
    browser.get(Path(project, "request.html").absolute().as_uri())
    WebDriverWait(browser, 20, 0.05).until(lambda _: texts(browser, "#progress") != [""])
    if name:
        browser.find_element("id", "name").send_keys(name, Keys.ENTER)


def save(browser, name="answers-1.csv"):
    Path(name).unlink(missing_ok=True)
    browser.find_element("id", "save").click()
    WebDriverWait(browser, 20, 0.05).until(
        lambda _: Path(name).exists() and Path(name).stat().st_size
    )
    return name


def all_images_show(browser):
    return browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")


def test_labeling_with_keys_survives_a_reload_and_imports(browser):
    names = sorted([f"{MARKUP}.png", "</script>.png", '=a,"b".png', "007.png", "é.png"])
    squares(names)
    cli("next", *START, "--count", 5)
    open_page(browser, "=Ana 1")
    assert texts(browser, ".name") == names
    assert all_images_show(browser)

    press(browser, "1", "3", "u", "2", "s")
    assert texts(browser, ".answer") == ["red", "green", "(skip)", "", ""]
    open_page(browser, name=None)
    assert texts(browser, ".answer") == ["red", "green", "(skip)", "", ""]
    browser.find_element("id", "new-class").send_keys(f"={MARKUP}", Keys.ENTER)
    press(browser, "4", Keys.LEFT, Keys.LEFT, Keys.LEFT, "3")
    assert texts(browser, "#progress") == ["4 of 5 answered"]
    save(browser)

    assert "3 new labels, 0 corrections, 0 already known, 1 skipped, 0 empty; 1 pending" in cli(
        "import", "answers-1.csv"
    )
    assert list(exported().values()) == ["red", "blue", f"'={MARKUP}"]
    assert browser.execute_script("return window.ran") is None
    entries = Ledger("project/ledger.sqlite").entries()
    assert {entry.by for entry in entries} == {"=Ana 1"}
    assert len({entry.time for entry in entries}) == 4


def test_many_classes_take_two_digits(browser):
    learner = Learner(torch.randn(40, 4), [f"class {n}" for n in range(1, 31)], project="project")
    learner.teach({0: "class 3"})
    learner.ask(3)
    learner.write_request()
    open_page(browser)
    press(browser, "01", "99", "12")
    assert texts(browser, ".answer") == ["class 1", "class 12", "class 3?"]


def test_two_projects_on_one_folder_and_two_people_keep_their_own_answers(browser):
    squares(["a.png", "b.png"])
    for project in ("project", "other"):
        cli("next", *START, project=project)
    open_page(browser)
    press(browser, "1")
    open_page(browser, name=None, project="other")
    assert (texts(browser, "#who"), texts(browser, ".answer")) == (["Ana"], ["", ""])

    open_page(browser, name=None)
    cli("import", save(browser))
    browser.find_element("id", "who").click()
    browser.find_element("id", "name").clear()
    browser.find_element("id", "name").send_keys("Ben", Keys.ENTER)
    assert texts(browser, ".answer") == ["", ""]
    press(browser, "2")
    cli("import", save(browser))
    assert Ledger("project/ledger.sqlite").disputes() == {"a.png": {"Ana": "red", "Ben": "green"}}


def test_an_older_tab_or_download_does_not_bring_back_an_answer(browser):
    squares(["a.png", "b.png"])
    cli("next", *START)
    open_page(browser)
    press(browser, "1", "1")
    Path(save(browser)).rename("first.csv")
    older = browser.current_window_handle
    browser.switch_to.new_window()
    open_page(browser, name=None)
    press(browser, "u", Keys.LEFT, "2")
    browser.switch_to.window(older)
    cli("import", save(browser))
    cli("import", "first.csv")
    assert exported() == {"a.png": "green"}


def test_the_report_shows_a_wrong_label_and_keeps_names_as_text(browser):
    squares([f"{MARKUP}{number}.png" for number in range(150)])
    cli("next", *START, "--classes", f"red,green,blue,$\\x{MARKUP}$", "--count", 60)
    for _ in range(2):
        cli("import", sheet({name: colour_of(name) for name in requested()}))
        cli("next")
    wrong = next(
        row.split(",training")[0] for row in cli("export").splitlines() if ",red,training" in row
    )
    Path("fix.csv").write_text(f"sample_id,label\n{wrong.removesuffix('red')}blue")
    cli("import", "fix.csv")
    cli("next")
    browser.get(Path("project/report.html").absolute().as_uri())
    assert "on 24 random validation labels" in texts(browser, "#verdict")[0]
    (suspect,) = texts(browser, "#suspects figcaption")
    assert suspect.startswith(f"blue, or red?{MARKUP}")
    assert f"$\\x{MARKUP}$" in texts(browser, "#classes td")
    assert all_images_show(browser)
    assert browser.execute_script("return window.ran") is None


def test_texts_show_whole_and_stay_text(browser):
    written = [
        f"{MARKUP} a frog in the grass",
        "</script> the sky\nand the sea",
        "红 " * 300 + "红",
    ]
    learner = Learner(
        written, ["red", "green", "blue"], project="project", encoder=sentence_model()
    )
    learner.ask(3)
    learner.write_request()
    open_page(browser)
    assert texts(browser, ".fields dd") == written
    press(browser, "2", "3", "1")
    cli("import", save(browser))
    assert exported() == {"0": "green", "1": "blue", "2": "red"}
    browser.get(learner.write_report().absolute().as_uri())
    assert MARKUP in texts(browser, "#picked blockquote")[0]
    assert browser.execute_script("return window.ran") is None
