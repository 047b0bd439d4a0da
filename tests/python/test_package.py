"""pip installs the package in each way, into fresh environments outside the checkout.

The wheel is the one that scripts/test-python has built from an sdist.
"""

import re
import shutil
import sys
import textwrap
import venv
import zipfile
from importlib import metadata

import pytest
from support import SOURCE, run

BUILD = 1800
USE = """
    import numpy, uvcoll
    comm = uvcoll.init()
    print(comm.all_reduce(numpy.ones(1)).result()[0])
"""
USE_WITH_TORCH = """
    import torch, torch.distributed as dist, uvcoll.torch
    dist.init_process_group("uvcoll")
    dist.all_reduce(x := torch.ones(1))
    print(x.item())
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """In place of a package index: what the build needs, packed up from this environment."""
    directory = tmp_path_factory.mktemp("index")
    for name in ("scikit_build_core", "packaging", "pathspec", "nanobind", "numpy"):
        package = metadata.distribution(name)
        tag = re.search(r"Tag: (.*)", package.read_text("WHEEL"))[1]
        with zipfile.ZipFile(directory / f"{name}-{package.version}-{tag}.whl", "w") as wheel:
            for path in package.files:
                if path.parts[0] != ".." and path.suffix != ".pyc" and "tests" not in path.parts:
                    wheel.write(path.locate(), path)
    return directory


@pytest.fixture
def checkout(tmp_path):
    """A repository of the sources as they are now, committed or not."""
    copy = tmp_path / "uvcoll"
    shutil.copytree(SOURCE, copy,
                    ignore=shutil.ignore_patterns(".git", ".*cache*", "build-*", "build"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Snapshot")
    return copy


class Environment:
    def __init__(self, directory, index, source, has_torch=False):
        self.directory = directory / "an environment"
        self.python = self.directory / "bin/python"
        venv.create(self.directory, symlinks=True, system_site_packages=has_torch)
        run(sys.executable, "-m", "pip", "--python", self.python, "install", "--no-index",
            "--find-links", index, "--no-cache-dir", "--no-compile", "--ignore-installed", source,
            cwd=directory, limit=BUILD)
        self.package, = self.directory.glob("lib/python*[0-9]/site-packages/uvcoll")

    def run(self, text, status=0):
        return run(self.python, "-c", textwrap.dedent(text), cwd=self.directory, status=status)

    def check(self, text):
        output, _ = run(self.directory / "bin/uvcoll", "run", "-n", 2, "--", self.python, "-c",
                        textwrap.dedent(text), cwd=self.directory)
        assert output.split() == ["2.0"] * 2

    def advice_with_torch(self, version):
        """What `import uvcoll.torch` raises beside a mock of that PyTorch."""
        torch = self.package.with_name("torch")
        torch.mkdir(exist_ok=True)
        (torch / "__init__.py").write_text(f"__version__ = {version!r}")
        (torch / "distributed.py").write_text("def is_available(): return True")
        errors = self.run("import sys; sys.dont_write_bytecode = True; import uvcoll.torch", 1)[1]
        assert "--no-build-isolation" in errors
        return errors


def test_the_wheel(tmp_path, index):
    wheel, = (SOURCE / "build-python/dist").glob("*.whl")
    installed = Environment(tmp_path, index, wheel)
    installed.check(USE)
    version = installed.run("import uvcoll; print(uvcoll.__version__)")[0]
    assert run(installed.python, "-m", "uvcoll", "--version")[0] == f"uvcoll {version}"
    assert {"py.typed", "_core.pyi"} <= {path.name for path in installed.package.iterdir()}

    built = metadata.version("torch")
    assert f"needs PyTorch {built}; install it" in installed.run("import uvcoll.torch", 1)[1]
    assert f"PyTorch {built}, and this is PyTorch 9.0.0" in installed.advice_with_torch("9.0.0")
    assert "or later, and this is 1.13.0a0" in installed.advice_with_torch("1.13.0a0")


@pytest.mark.compiles
def test_a_git_url_without_pytorch(tmp_path, index, checkout):
    installed = Environment(tmp_path, index, f"git+{checkout.as_uri()}")
    installed.check(USE)
    assert "install it, and then build uvcoll again" in installed.run("import uvcoll.torch", 1)[1]
    assert "built without PyTorch" in installed.advice_with_torch("2.14.0")


@pytest.mark.compiles
def test_the_checkout_finds_pytorch_past_the_isolation_of_the_build(tmp_path, index, checkout):
    installed = Environment(tmp_path, index, checkout, has_torch=True)
    shutil.rmtree(checkout)
    assert str(installed.package) in installed.run("import uvcoll; print(uvcoll.__file__)")[0]
    installed.check(USE_WITH_TORCH)
