"""An installed mcugen has its boards and templates, and declares what it imports."""

import ast
import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def call(*command, cwd=None):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in ("mcugen", "boards", "templates"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def as_wheel(checkout):
    call(sys.executable, "-m", "build", "--no-isolation", checkout)  # By way of the source archive.
    (wheel,) = (checkout / "dist").glob("*.whl")
    return wheel


def as_git_url(checkout):
    git = ("git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com")
    call(*git, "init")
    call(*git, "add", ".")
    call(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Test")
    return f"git+{checkout.as_uri()}"


@pytest.mark.needs("cc", "cmake")
@pytest.mark.parametrize("package", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.needs("git"))])
def test_an_installed_copy_makes_and_verifies_a_project(package, checkout, sine_model, tmp_path):
    environment, work = tmp_path / "environment", tmp_path / "some folder"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    # The dependencies are borrowed from the tests' environment, whose own .pth files this does not bring along.
    site = Path(call(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    call(python, "-m", "pip", "install", *flags, package(checkout))
    shutil.rmtree(checkout)
    work.mkdir()

    assert call(python, "-c", "import mcugen.resources as r; print(r.TEMPLATES)", cwd=work).startswith(str(site))
    mcugen = environment / "bin" / "mcugen"
    call(mcugen, "new", "--board", "host", sine_model, "--input-range", "0,6.3", cwd=work)
    assert json.loads(call(mcugen, "verify", "sine_model", "--json", cwd=work))["ok"]


def imported_packages():
    for path in (ROOT / "mcugen").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    def canonical(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra]
    declared = set(map(canonical, project["dependencies"] + extras))
    distributions = packages_distributions()
    foreign = set(imported_packages()) - set(sys.stdlib_module_names) - {"mcugen"}
    assert "numpy" in foreign
    assert {name for name in foreign if not declared & set(map(canonical, distributions.get(name, [name])))} == set()
