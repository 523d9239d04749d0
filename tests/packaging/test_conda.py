"""The package in the channel that RINGSTREAM_CONDA names, in a new environment. Building one takes too long."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from tests.packaging import checks
from tests.packaging.checks import ROOT, output_of
from tests.packaging.every_kind import check_every_product, check_every_source
from tests.packaging.test_python_package import USE_EVERYTHING
from tests.support.data import write_poni

pytestmark = pytest.mark.timeout(1500)
RECIPE = yaml.safe_load((ROOT / "packages/conda/recipe.yaml").read_text())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if "RINGSTREAM_CONDA" not in os.environ:
        pytest.skip("no conda package; run scripts/package --conda and set RINGSTREAM_CONDA=dist/conda")
    folder = tmp_path_factory.mktemp("conda") / "environment"
    channels = ["--override-channels", "-c", Path(os.environ["RINGSTREAM_CONDA"]).resolve(), "-c", "conda-forge"]
    output_of("micromamba", "create", "--yes", "--prefix", folder, *channels, "ringstream", "h5py", "hdf5plugin")
    return folder


def test_the_recipe_has_the_program_s_version_and_the_tarball_s_libraries(program):
    assert output_of(program, "--version").split()[1] == RECIPE["package"]["version"]
    libraries = (ROOT / "packages/tarball-environment.yml").read_text().split("\n\n")[1]
    ours = {entry.split()[0] for entry in RECIPE["requirements"]["host"] if isinstance(entry, str)}
    assert set(re.findall(r"^  - ([\w-]+)", libraries, re.MULTILINE)) == ours - {"python", "pip"}


def test_it_has_code_for_every_gpu_unless_its_name_says_cpu(prefix):
    [record] = prefix.glob("conda-meta/ringstream-*.json")
    generations = set() if json.loads(record.read_text())["build"].startswith("cpu") else {70, 80, 90, 100, 120}
    checks.check_gpu_code(prefix / "bin/ringstream", output_of(prefix / "bin/ringstream", "--version"), generations)


def test_it_does_the_main_job(prefix, program, tmp_path):
    checks.check_main_job(prefix / "bin/ringstream", program, tmp_path, "cpu")


def test_it_has_every_source_and_product(prefix, program, tmp_path):
    check_every_source(prefix / "bin/ringstream", program, tmp_path)
    check_every_product(prefix / "bin/ringstream", program, tmp_path)


def test_the_other_files_are_there(prefix):
    checks.check_companions(prefix)


def test_its_python_works_beside_h5py_with_the_environment_s_libraries(prefix, tmp_path):
    write_poni(tmp_path / "a.poni", (30, 40))
    maps = output_of(prefix / "bin/python", "-I", "-c", USE_EVERYTHING, cwd=tmp_path)
    for name in ("libhdf5", "libzmq", "libtiff", "libcurl", "libstdc++"):
        paths = [line.split()[-1] for line in maps.splitlines() if name in line]
        assert paths and all(path.startswith(str(prefix)) for path in paths), paths
