"""`cmake --install` of the build under test, moved elsewhere, and examples/cpp built against it."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyFAI
import pytest

from tests.packaging import checks
from tests.packaging.checks import FRAMES, ROOT, SHAPE, output_of
from tests.packaging.every_kind import check_every_source
from tests.support.data import flagged_as_nan, write_poni
from tests.support.service import PATIENCE, Service
from tests.support.simulator import running
from tests.support.streams import filtered_chunk, v2_series

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def build(program):
    folder = Path(program).parents[1]
    if not (folder / "cmake_install.cmake").exists() or not shutil.which("cmake"):
        pytest.skip("the program under test lies in no build folder")
    return folder


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def examples(build, prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    # Static libraries link only with their own compiler, and flags such as a sanitizer's.
    same = re.findall(r"^CMAKE_CXX_(?:COMPILER|FLAGS):.*", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", *(f"-D{entry}" for entry in same)]
    output_of("cmake", "-G", "Ninja", "-S", prefix / "share/doc/ringstream/examples/cpp", "-B", folder, *options)
    output_of("cmake", "--build", folder)
    return folder


def test_it_takes_frames_from_every_source(prefix, program, tmp_path):
    check_every_source(prefix / "bin/ringstream", program, tmp_path)


def test_the_installation_is_whole_and_keeps_to_its_own_names(prefix):
    checks.check_companions(prefix)
    assert {path.name for path in prefix.iterdir()} <= {"bin", "include", "lib", "lib64", "share"}
    assert [path.name for path in (prefix / "include").iterdir()] == ["ringstream"]
    for path in prefix.glob("lib*/**/*.cmake"):
        assert str(ROOT) not in path.read_text() and "/cuda/" not in path.read_text(), path


def test_every_installed_header_finds_those_that_it_includes(prefix):
    folder = prefix / "include/ringstream"
    included = {name for path in folder.rglob("*.hpp") for name in re.findall(r'#include "(.*)"', path.read_text())}
    assert "reduce/engine/engine.hpp" in included
    assert [name for name in included if not (folder / name).exists()] == []


def test_the_headers_that_the_manual_offers_are_installed_and_few_others(prefix):
    folder = prefix / "include/ringstream"
    texts = [path.read_text() for path in (*ROOT.glob("docs/reference/*.md"), *ROOT.glob("examples/cpp/*.cpp"))]
    offered = {name for text in texts for name in re.findall(r'[`"](\w+/[\w/]+\.hpp)', text)}
    assert "client/subscriber.hpp" in offered
    assert [name for name in offered if not (folder / name).exists()] == []
    installed = {str(path.relative_to(folder)) for path in folder.rglob("*.hpp")}
    included = {name for path in folder.rglob("*.hpp") for name in re.findall(r'#include "(.*)"', path.read_text())}
    assert installed - included <= offered


def test_an_outside_program_integrates_as_pyfai_does(examples, tmp_path, device):
    poni = write_poni(tmp_path / "a.poni", SHAPE)
    (tmp_path / "chunk").write_bytes(filtered_chunk(FRAMES[0]))
    intensity = np.array(output_of(examples / "integrate_chunk", poni, tmp_path / "chunk", device).split(), float)
    expected = pyFAI.load(str(poni)).integrate1d(flagged_as_nan(FRAMES[0]), 100, method=("bbox", "csr", "cython"))
    np.testing.assert_allclose(intensity, expected.intensity, rtol=1e-5)


def test_an_outside_program_catches_our_errors(examples, tmp_path):
    (tmp_path / "chunk").touch()
    command = [examples / "integrate_chunk", tmp_path / "absent.poni", tmp_path / "chunk"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "absent.poni" in done.stderr


def test_an_outside_program_subscribes(examples, prefix, tmp_path):
    with (
        Service(prefix / "bin/ringstream", "--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 40) as service,
        running(examples / "follow_peak", service.publish) as follower,
    ):
        assert follower.stderr.readline() == "connected\n"
        patterns = service.reduce(v2_series(FRAMES))["radial"]
        printed, log = follower.communicate(timeout=PATIENCE)
    assert follower.returncode == 0, log
    frames, peaks = np.loadtxt(printed.splitlines(), unpack=True)
    assert frames.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(peaks, patterns["radial"][np.nanargmax(patterns["intensity"], axis=1)], rtol=1e-5)


def test_a_build_is_for_every_generation_of_gpu_unless_told_otherwise(tmp_path, monkeypatch):
    generations = checks.local_generations()
    if not generations:
        pytest.skip("no CUDA toolkit")
    monkeypatch.delenv("CUDAARCHS", raising=False)
    output_of("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DRINGSTREAM_TESTS=OFF")
    flags = (tmp_path / "build.ninja").read_text()
    assert generations <= set(map(int, re.findall(r"code=\[sm_(\d+)\]", flags)))
    assert f"code=[compute_{max(generations)}]" in flags
