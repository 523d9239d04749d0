"""The .deb files of scripts/package, unpacked rather than installed so that the machine stays as it is."""

import gzip
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.packaging import checks
from tests.packaging.checks import ROOT, output_of
from tests.packaging.every_kind import check_every_product, check_every_source

pytestmark = [pytest.mark.timeout(1500), pytest.mark.skipif(not shutil.which("dpkg"), reason="there is no dpkg")]


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output_of(ROOT / "scripts/package", "--deb", folder)
    return {path.name.split("_")[0]: path for path in folder.iterdir()}


@pytest.fixture(scope="module")
def prefix(debs, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for deb in debs.values():
        output_of("dpkg-deb", "--extract", deb, root)
    return root / "usr"


def depends(deb):
    return {entry.split()[0] for entry in output_of("dpkg-deb", "--field", deb, "Depends").split(",")}


def owners(library):
    """The names of the package that holds it, with those that the package provides."""
    path = Path(library).resolve()
    # With /usr merged, dpkg may know the file under /lib or under /usr/lib.
    package = output_of("dpkg-query", "--search", f"*/{path.parent.name}/{path.name}").split(": ")[0]
    names = output_of("dpkg-query", "--show", "--showformat=${Package},${Provides}", package)
    return {entry.split()[0] for entry in names.split(",") if entry}


def test_it_depends_on_each_library_that_the_program_names(debs, prefix):
    program = prefix / "bin/ringstream"
    dynamic = output_of("readelf", "--dynamic", program)
    assert "PATH" not in dynamic
    found = dict(re.findall(r"(\S+) => (\S+)", output_of("ldd", program)))
    needed = [found[name] for name in re.findall(r"NEEDED.*\[(lib.*)\]", dynamic)]
    assert len(needed) > 10
    declared = depends(debs["ringstream"])
    for library in needed:
        assert owners(library) & declared, library


def test_it_has_code_for_every_gpu(prefix):
    program = prefix / "bin/ringstream"
    checks.check_gpu_code(program, output_of(program, "--version"), checks.built_generations())


def test_it_does_the_main_job(prefix, program, tmp_path, device):
    checks.check_main_job(prefix / "bin/ringstream", program, tmp_path, device)


def test_it_has_every_source_and_product(prefix, program, tmp_path):
    check_every_source(prefix / "bin/ringstream", program, tmp_path)
    check_every_product(prefix / "bin/ringstream", program, tmp_path)


def test_it_takes_the_cpu_where_there_is_no_gpu(prefix, tmp_path, gpu_present):
    checks.check_chooses_device(prefix / "bin/ringstream", tmp_path, gpu_present)


def test_the_other_files_are_where_debian_looks(prefix):
    checks.check_companions(prefix)
    assert gzip.decompress((prefix / "share/man/man1/ringstream.1.gz").read_bytes()).startswith(b".TH RINGSTREAM")
    assert (prefix / "share/zsh/vendor-completions/_ringstream").exists()
    assert "MIT License" in (prefix / "share/doc/ringstream/copyright").read_text()
    assert list((prefix.parent / "etc/ringstream").iterdir()) == []


def test_it_names_no_address_that_does_not_exist(debs, prefix):
    changelog = gzip.decompress((prefix / "share/doc/ringstream/changelog.gz").read_bytes()).decode()
    said = output_of("dpkg-deb", "--field", debs["ringstream"]) + changelog
    assert set(re.findall(r"<(.+@.+)>", said)) <= {os.environ.get("DEBEMAIL")}


def test_the_headers_and_libraries_are_a_package_of_their_own(debs, prefix):
    assert set(debs) == {"ringstream", "ringstream-dev"}
    assert "/include/" not in output_of("dpkg-deb", "--contents", debs["ringstream"])
    assert [path.name for path in (prefix / "include").iterdir()] == ["ringstream"]
    assert list(prefix.glob("lib/**/cmake/Ringstream/RingstreamConfig.cmake"))
    # Every library that the build needs is also needed to link ours, but for the program's own.
    script = (ROOT / "scripts/install-dependencies").read_text()
    for_the_build = set(re.findall(r"\S+-dev", re.search(r"build_packages=\((.*?)\)", script, re.DOTALL)[1]))
    for_the_program = {"libcivetweb-dev", "libcli11-dev", "libeigen3-dev", "libpng-dev", "prometheus-cpp-dev"}
    for_the_program |= {"libexpat1-dev", "libzip-dev"}
    # These are only headers, and none of ours includes them.
    for_the_program |= {"gemmi-dev", "tao-pegtl-dev"}
    assert for_the_build - depends(debs["ringstream-dev"]) == for_the_program
