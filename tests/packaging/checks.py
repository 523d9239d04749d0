"""What every kind of package must do."""

import importlib.metadata
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np

from tests.support.data import poisson_frames, write_poni
from tests.support.files import run_reduce, write_master
from tests.support.service import Service
from tests.support.streams import v2_series

ROOT = Path(__file__).parents[2]
SHAPE = (60, 80)
FRAMES = poisson_frames(4, SHAPE)


def output_of(*command, status=0, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def built_generations():
    """Those that CMake's own variable names, as in CI, or else all."""
    return set(map(int, re.findall(r"\d+", os.environ.get("CUDAARCHS", "")))) or local_generations()


def local_generations():
    """The oldest target of each major generation, from Volta on, that this machine's toolkit knows."""
    nvcc = os.environ.get("CUDACXX") or shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc or int(re.search(r"release (\d+)", output_of(nvcc, "--version"))[1]) < 12:
        return set()
    known = [int(number) for number in re.findall(r"sm_(\d+)", output_of(nvcc, "--list-gpu-code"))]
    return {min(other for other in known if other // 10 == number // 10) for number in known if number >= 70}


def check_gpu_code(binary, version, generations):
    """Every kernel file has machine code for `generations` and PTX, as `version` says, and needs no CUDA library."""
    assert not re.search(r"NEEDED.*\[lib(cu(?!rl)|nv)", output_of("readelf", "--dynamic", binary))
    if not generations:
        assert "Built without CUDA" in version
        return
    (tool,) = (file for file in importlib.metadata.files("nvidia-cuda-cuobjdump") if file.name == "cuobjdump")

    def targets(listing):
        return Counter(map(int, re.findall(r"\.sm_(\d+)\.", output_of(tool.locate(), listing, binary))))

    machine_code, ptx = targets("--list-elf"), targets("--list-ptx")
    kernel_files = len(list((ROOT / "gpu/kernels").glob("*.cu")))
    assert generations <= set(machine_code)
    assert set(machine_code.values()) == {kernel_files}
    assert ptx == {max(generations): kernel_files}
    stated = [*(f"sm_{number}" for number in sorted(machine_code)), f"compute_{max(generations)}"]
    assert re.search(rf"^CUDA \d+\.\d+ for {' '.join(stated)}$", version, re.MULTILINE), version


def check_main_job(packaged, built, folder, device):
    """Live and from a file, the packaged program gives the bits that the built one gives on the CPU.

    It also finds its manual.
    """
    settings = ["--poni", write_poni(folder / "a.poni", SHAPE), "--bins", 40]
    master = write_master(folder / "scan_master.h5", FRAMES, per_file=3)
    expected = run_reduce(built, folder / "built.h5", master, *settings)["radial:I"]
    assert np.isfinite(expected).mean() > 0.9
    from_file = run_reduce(packaged, folder / "packaged.h5", master, *settings, device=device)
    np.testing.assert_array_equal(from_file["radial:I"], expected)
    with Service(packaged, *settings, "--save-wait", 60, "--save", folder, device=device, cwd="/") as service:
        series = service.reduce(v2_series(FRAMES))
        assert service.request("GET", "/")[0] == 200
        assert "Ringstream" in service.request("GET", "/manual/")[1]
        assert "calibrant" in service.request("GET", "/manual/search/search_index.json")[1]
    np.testing.assert_array_equal(series["radial"]["intensity"], expected)
    assert series.end["file"] and not series.end["file_error"]


def check_chooses_device(packaged, folder, has_gpu):
    master = write_master(folder / "auto_master.h5", FRAMES, per_file=4)
    log = run_reduce(
        packaged, folder / "auto.h5", master, "--poni", write_poni(folder / "a.poni", SHAPE), device="auto"
    ).log
    assert ("cuda:0" if has_gpu else "cpu (") in log, log


def check_companions(prefix):
    """The files beside the program."""
    docs = prefix / "share/doc/ringstream"
    for name in ("LICENSE", "README.md", "docs/index.md", "deploy/grafana/ringstream.json"):
        assert (docs / name).read_bytes(), name
    for library in ("pvxs", "epics-base", "libevent"):
        assert "Copyright" in (docs / f"LICENSE.{library}").read_text(), library
    assert list((docs / "deploy/prometheus").glob("*.rules.yml"))
    assert (prefix / "lib/systemd/system/ringstream@.service").exists()
    assert (prefix / "lib/sysusers.d/ringstream.conf").exists()
    assert "ringstream serve" in output_of("man", "-M", prefix / "share/man", "ringstream")
    completions = {
        "bash": "bash-completion/completions/ringstream",
        "zsh": "zsh/*/_ringstream",
        "fish": "fish/vendor_completions.d/ringstream.fish",
    }
    for shell, pattern in completions.items():
        (script,) = (prefix / "share").glob(pattern)
        assert script.read_text() == output_of(prefix / "bin/ringstream", "completion", shell)
