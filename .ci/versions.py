"""Run the tests on each of the Pythons that are named."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [*PROJECT["dependencies"], *EXTRAS["dask"], *EXTRAS["files"], *EXTRAS["plot"]]


def python_of(name, interpreter):
    subprocess.run([interpreter, "-m", "venv", f".venv-{name}"], check=True)
    return f".venv-{name}/bin/python"


def install(python, *requirements):
    command = [python, "-m", "pip", "install", "--quiet", "--only-binary", ":all:", *requirements]
    return subprocess.run(command).returncode == 0


def passes(name, interpreter):
    """A library with no wheel for this Python is left out, and so are the tests that import it."""
    if not shutil.which(interpreter):
        print(f"{interpreter} was not found", file=sys.stderr)
        return False
    python = python_of(name, interpreter)
    if not install(python, "--editable", "."):
        return False
    for each in (*FOR_USERS, *EXTRAS["lint"], *EXTRAS["test"][1:]):
        install(python, each, *PROJECT["dependencies"])
    options = ["-q", "-n", "auto", "--skip-missing", "-W", "ignore:The global interpreter lock"]
    return subprocess.run([python, "-m", "pytest", *options]).returncode == 0


if __name__ == "__main__":
    results = {each: passes(f"other-{at}", each) for at, each in enumerate(sys.argv[1:])}
    for name, has_passed in results.items():
        print(name, "passed" if has_passed else "FAILED")
    sys.exit(not all(results.values()))
