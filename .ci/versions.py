"""Run the tests on the oldest libraries that pyproject.toml allows, and on the newest Pythons."""

import re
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


def oldest():
    python = python_of("oldest", sys.executable)
    pins = [re.sub(">=", "==", each) for each in FOR_USERS]
    return install(python, "--editable", ".[test]", *pins) and passes(python)


def newest(name, interpreter):
    """A library with no wheel for this Python is left out, and so are the tests that import it."""
    if not shutil.which(interpreter):
        print(f"{interpreter} was not found", file=sys.stderr)
        return False
    python = python_of(name, interpreter)
    if not install(python, "--editable", "."):
        return False
    for each in (*FOR_USERS, *EXTRAS["lint"], *EXTRAS["test"][1:]):
        install(python, each, *PROJECT["dependencies"])
    return passes(python, "--skip-missing", "-W", "ignore:The global interpreter lock")


def passes(python, *options):
    # Libraries that are old, or behind their Python, call what others have deprecated.
    command = [python, "-m", "pytest", "-q", "-n", "auto", "-W", "ignore::DeprecationWarning"]
    return subprocess.run([*command, *options]).returncode == 0


if __name__ == "__main__":
    results = {"oldest": oldest()}
    results |= {each: newest(f"newest-{at}", each) for at, each in enumerate(sys.argv[1:])}
    for name, has_passed in results.items():
        print(name, "passed" if has_passed else "FAILED")
    sys.exit(not all(results.values()))
