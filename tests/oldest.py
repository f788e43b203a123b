"""Prints pip constraints that hold each dependency at its floor in pyproject.toml."""

import re
import tomllib
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"


def floors(requirements: list[str]) -> dict[str, str]:
    found = (re.match(r"([\w.-]+).*?>=\s*([\d.]+)", each) for each in requirements)
    return {match[1]: match[2] for match in found if match}


def oldest_versions() -> dict[str, str]:
    project = tomllib.loads(PROJECT.read_text())["project"]
    if loose := [each for each in project["dependencies"] if ">=" not in each]:
        raise ValueError(f"These dependencies have no floor to test: {loose}.")
    versions = floors(project["dependencies"] + project["optional-dependencies"]["dev"])
    # Its own floor only lets the bolts extra resolve; we never run on that version.
    return versions | {"pytorch-lightning": versions["lightning"]}


if __name__ == "__main__":
    for name, version in oldest_versions().items():
        print(f"{name}=={version}")
