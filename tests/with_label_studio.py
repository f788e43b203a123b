"""Run by `make test-label-studio`: a round trip through a real server, on loopback."""

import json
import os
import secrets
import subprocess
import time
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.inputs.kinds import saved, sentence_model, text, truth
from tests.processes import free_port
from tests.projects import START, cli, colour_of, exported, requested, sheet, squares


@pytest.fixture
def api(tmp_path):
    port, token = free_port(), secrets.token_hex(20)
    environment = os.environ | {
        "COLLECT_ANALYTICS": "false",
        "LATEST_VERSION_CHECK": "false",
        "SENTRY_DSN": "",
        "FRONTEND_SENTRY_DSN": "",
        "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED": "true",
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT": str(tmp_path),
    }
    command = [os.environ["LABEL_STUDIO"], "start", "--no-browser", "--enable-legacy-api-token"]
    command += [
        "--internal-host",
        "127.0.0.1",
        "--port",
        str(port),
        "--data-dir",
        str(tmp_path / "server"),
    ]
    command += ["--username", "test@example.com", "--password", token, "--user-token", token]

    def call(path, body=None):
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        request = Request(
            f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), headers
        )
        with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
            return reply.read()

    with subprocess.Popen(command, env=environment) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, "the server ended"
                try:
                    call("/api/projects")
                    break
                except URLError:
                    time.sleep(1)
            yield call
        finally:
            server.terminate()


def test_tasks_go_in_images_show_and_annotations_come_out(api, tmp_path):
    squares([f"line 2/a+b#{number}.png" for number in range(30)])
    cli("import", sheet({}), "--images", "images", "--classes", "red,green,blue,$5 & <more>")
    cli("next", *START, "--count", 6)
    config = Path("project/label-studio-config.xml").read_text()
    project = json.loads(api("/api/projects", {"title": "squares", "label_config": config}))["id"]
    api("/api/storages/localfiles", {"project": project, "path": str(tmp_path / "images")})

    for number, kind in enumerate(["JSON", "JSON_MIN", "CSV"], 1):
        api(
            f"/api/projects/{project}/import",
            json.loads(Path("project/label-studio-tasks.json").read_text()),
        )
        tasks = json.loads(api(f"/api/tasks?project={project}&fields=all"))["tasks"]
        tasks = [task for task in tasks if task["data"]["al_round"] == number]
        assert sorted(task["data"]["sample_id"] for task in tasks) == requested()
        assert any(task["predictions"] for task in tasks) == (number > 1)
        for task in tasks:
            name = task["data"]["sample_id"]
            assert api(task["data"]["image"]) == Path("images", name).read_bytes()
            choice = {
                "from_name": "label",
                "to_name": "image",
                "type": "choices",
                "value": {"choices": [colour_of(name)]},
            }
            api(
                f"/api/tasks/{task['id']}/annotations/",
                {"result": [choice], "was_cancelled": task is tasks[0]},
            )
        file = Path("export.csv" if kind == "CSV" else "export.json")
        file.write_bytes(api(f"/api/projects/{project}/export?exportType={kind}"))
        assert f"5 new labels, 0 corrections, {5 * (number - 1)} already known" in cli(
            "import", file
        )
        cli("next")

    assert len(exported()) == 15
    assert all(label == colour_of(name) for name, label in exported().items())


@pytest.mark.parametrize("kind", ["JSON", "JSON_MIN", "CSV"])
def test_texts_go_in_and_their_labels_come_out(api, kind):
    table = saved([{"text": f"{text(n)} <b>$x</b>"} for n in range(30)], "texts.csv")
    cli("next", table, "--classes", "red,green,blue", "--encoder", sentence_model(), "--count", 6)
    config = Path("project/label-studio-config.xml").read_text()
    project = json.loads(api("/api/projects", {"title": "texts", "label_config": config}))["id"]
    tasks = json.loads(Path("project/label-studio-tasks.json").read_text())
    api(f"/api/projects/{project}/import", tasks)
    for task in json.loads(api(f"/api/tasks?project={project}&fields=all"))["tasks"]:
        number = task["data"]["sample_id"]
        assert task["data"]["text"].startswith(text(number))
        choice = {"from_name": "label", "to_name": "text", "type": "choices"}
        result = [choice | {"value": {"choices": [truth(number)]}}]
        api(f"/api/tasks/{task['id']}/annotations/", {"result": result})
    file = Path("export.csv" if kind == "CSV" else "export.json")
    file.write_bytes(api(f"/api/projects/{project}/export?exportType={kind}"))
    cli("import", file)
    assert exported() == {name: truth(int(name)) for name in requested()}
