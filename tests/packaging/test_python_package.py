"""Each way of installing the Python package, in a new environment outside the checkout. Needs a package index."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.packaging.checks import built_generations, check_gpu_code, check_main_job
from tests.packaging.every_kind import check_every_product, check_every_source
from tests.support.data import write_poni

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(1500)

# The frames pass through h5py's HDF5 and ours, and through pyzmq's libzmq and ours, in one process.
USE_EVERYTHING = """
import sys, h5py, hdf5plugin, numpy as np, zmq, json, ringstream
assert ringstream.__file__.startswith(sys.prefix)
frames = np.full((2, 30, 40), 7, np.uint16)
with h5py.File("frames.h5", "w") as file:
    dataset = file.create_dataset("entry/data/data", data=frames, chunks=(1, 30, 40), **hdf5plugin.Bitshuffle())
    reducer = ringstream.Reducer("a.poni", like=dataset, bins=5, solid_angle=False)
    chunk = dataset.id.read_direct_chunk((0, 0, 0))
np.testing.assert_allclose(reducer.patterns([chunk]).intensity.get(), 7, 1e-6)

detector = zmq.Context.instance().socket(zmq.PUSH)
source = f"tcp://127.0.0.1:{detector.bind_to_random_port('tcp://127.0.0.1')}"
wiring = dict(publish="tcp://127.0.0.1:*", http="127.0.0.1:0", save=".")
with ringstream.serve(source, poni="a.poni", bins=5, solid_angle=False, **wiring) as server:
    subscription = ringstream.subscribe(server.publish, timeout=60)
    subscription.wait_until_connected(60)
    image = {"htype": "dimage-1.0", "series": 1, "frame": 0}
    layout = {"htype": "dimage_d-1.0", "shape": [40, 30], "type": "uint16", "encoding": "bs16-lz4<"}
    detector.send_multipart([json.dumps(image).encode(), json.dumps(layout).encode(), chunk[1], b"{}"])
    np.testing.assert_allclose(next(subscription).intensity, 7, 1e-6)
detector.close(linger=0)
print(open("/proc/self/maps").read())
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        write_poni(folder / "a.poni", (30, 40))

    def install(self, *requirements, prefix=(), **variables):
        pip = [sys.executable, "-m", "pip", "--python", self.folder / "env/bin/python", "--disable-pip-version-check"]
        command = [*prefix, *pip, "install", "--quiet", "--no-compile", *requirements]
        subprocess.run(command, cwd=self.folder, env=self.variables | variables, check=True)

    def run(self, program, *arguments, status=0):
        command = [self.folder / "env/bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def use_everything(self):
        """Returns the shared libraries that this took."""
        maps = self.run("python", "-c", USE_EVERYTHING)
        version = self.run("python", "-c", "import importlib.metadata as m; print(m.version('ringstream'))")
        assert self.run("ringstream", "--version").startswith(f"ringstream {version}")
        self.run("ringstream", "reduce", "frames.h5", "--poni", "a.poni", "--bins", "5", "-o", "out.h5")
        shape = self.run("python", "-c", "import h5py; print(h5py.File('out.h5')['entry/radial/data/I'].shape)")
        assert shape == "(2, 5)\n"
        self.run("ringstream", "reduce", "--no-such-flag", status=2)
        return {line.split()[-1] for line in maps.splitlines() if ".so" in line}


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@pytest.fixture(scope="module")
def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


def test_the_wheel_needs_none_of_the_systems_libraries(environment, program, tmp_path):
    subprocess.run([ROOT / "scripts/package", "--wheel", tmp_path / "dist"], check=True)
    (wheel,) = (tmp_path / "dist").glob("*manylinux*.whl")
    assert {"ringstream/py.typed", "ringstream/_core.pyi", "ringstream/licences/LICENSE.pvxs"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    assert len(list((tmp_path / "dist/subscriber").glob("*-py3-none-any.whl"))) == 1
    environment.install(wheel, "h5py", "hdf5plugin")
    libraries = environment.use_everything()
    (extension,) = (tmp_path / "env").glob("lib/*/site-packages/ringstream/_core*.so")
    check_gpu_code(extension, environment.run("ringstream", "--version"), built_generations())
    check_main_job(tmp_path / "env/bin/ringstream", program, tmp_path, "cpu")
    check_every_source(tmp_path / "env/bin/ringstream", program, tmp_path)
    check_every_product(tmp_path / "env/bin/ringstream", program, tmp_path)
    # HDF5 may be linked in.
    assert all(path.startswith(str(tmp_path)) for path in libraries if "libhdf5" in path)
    for name in ("libzmq", "liblz4", "libtiff", "libcivetweb", "libcurl", "libspdlog"):
        paths = [path for path in libraries if name in path]
        assert paths and all(path.startswith(str(tmp_path)) for path in paths), paths

    environment.install(f"{wheel}[bluesky]")
    example = tmp_path / "env/share/doc/ringstream/examples/bluesky_centring.py"
    assert "centred at z = 1.3 mm" in environment.run("python", example)


def test_installs_from_a_git_url(environment, git_url):
    """What is installed is the last commit."""
    environment.install(git_url, "h5py", "hdf5plugin", prefix=[ROOT / "scripts/like-build"])
    environment.use_everything()


def test_the_subscriber_installs_without_a_compiler(environment, git_url):
    environment.install(git_url, RINGSTREAM_SUBSCRIBER_ONLY="1", CC="/bin/false", CXX="/bin/false")
    script = """
import importlib.metadata, pathlib, ringstream
from ringstream import *
assert not list(pathlib.Path(ringstream.__file__).parent.glob("*.so"))
assert subscribe("inproc://nowhere").receive(0) is None and Client
print(*sorted(found.name for found in importlib.metadata.distributions()))
ringstream.Reducer
"""
    output = environment.run("python", "-c", script, status=1)
    assert output.startswith("msgpack numpy pyzmq ringstream\n")
    assert "ringstream.Reducer needs the compiled part" in output
    assert "needs the compiled part" in environment.run("ringstream", status=2)
    for extra in ("epics", "tango"):
        assert f"pip install 'ringstream[{extra}]'" in environment.run(f"ringstream-{extra}", status=2)
