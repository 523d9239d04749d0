import fcntl
import shutil
import subprocess

import pytest

from tests.deploy.loopback import DEPLOY

TOOLS = DEPLOY.parent / "build/deploy-tools"
PACKAGES = ["docker-compose", "etcd", "kubernetes-server"]


@pytest.fixture(scope="session")
def tool():
    """Finds a program that Debian lacks: on the PATH, or else from conda-forge."""

    def find(name):
        if found := shutil.which(name):
            return found
        TOOLS.parent.mkdir(exist_ok=True)
        with TOOLS.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (TOOLS / "bin" / name).exists():
                if not shutil.which("micromamba"):
                    pytest.skip(f"{name} is not on the PATH, nor is micromamba, which would install it")
                create = ["micromamba", "create", "--quiet", "--yes", "--prefix", TOOLS]
                subprocess.run([*create, "--override-channels", "--channel", "conda-forge", *PACKAGES], check=True)
        return str(TOOLS / "bin" / name)

    return find
