import json
import subprocess

import fabio
import pytest

QUICK = ["--model", "Lambda60k", "--workload", "medium", "--seconds", "0.02", "--repeats", "2", "--links", "2"]


def test_every_figure_is_in_the_table_and_the_json(program, device):
    flags = ["--measure", "engine,filters,codecs,cpu,socket,paced,moving,finishing,spots", "--rate", "20"]
    flags += ["--duration", "0.2", "--json", "-"]
    done = subprocess.run([program, "bench", "--device", device, *QUICK, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    figures = {figure["name"]: figure for figure in report["figures"]}

    assert report["device"].startswith(device)
    assert {"CPU, 1 core: pattern", "host to host: median", "paced: latency, 99th percentile"} <= figures.keys()
    assert figures["paced: lost in 0.2 s"]["median"] == 0
    for name, figure in figures.items():
        assert name in done.stderr
        assert figure["least"] <= figure["median"] <= figure["most"]
    assert figures["LZ4, one bare block"]["against"] == "bslz4, blocks of 8 kB"
    assert figures["pipeline: an energy scan"]["against"] == "pipeline: a fixed grid"
    assert figures["pipeline: a finished curve"]["against"] == "pipeline: a plain pattern"
    assert {"step scan: new poses", "step scan: dropped at 10 poses/s"} <= figures.keys()
    ours, sink = figures["2 links: pattern, cake, errors"], figures["2 links: receive and discard"]
    assert (ours["against"], ours["ratio"]) == (sink["name"], pytest.approx(ours["median"] / sink["median"]))


def test_answers_are_timed_against_the_pattern_alone(program, device):
    flags = ["--measure", "answers", "--model", "Pilatus300k", "--workload", "medium", "--seconds", "0.01"]
    flags += ["--repeats", "1", "--json", "-"]
    done = subprocess.run([program, "bench", "--device", device, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = {figure["name"]: figure for figure in json.loads(done.stdout)["figures"]}
    assert figures["pipeline: with peaks, lattice, map"]["against"] == "pipeline: a pattern of 500 bins"


def test_files_are_timed_against_reading_them_and_can_be_kept(program, device, tmp_path):
    flags = ["--measure", "files", "--model", "Pilatus100k", "--workload", "dense", "--seconds", "0.01"]
    flags += ["--repeats", "1", "--folder", tmp_path, "--json", "-"]
    done = subprocess.run([program, "bench", "--device", device, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = {figure["name"]: figure for figure in json.loads(done.stdout)["figures"]}
    assert figures["CBF files, CPU: pattern"]["against"] == "CBF files: read the bytes"
    unchecked = "CBF files, no checksums: --read-only"
    assert figures[unchecked]["against"] == "CBF files: read the bytes"
    if device != "cpu":
        assert figures["CBF files, no checksums, GPU: pattern"]["against"] == unchecked
    assert fabio.open(tmp_path / "dense/frames/frame_000000.cbf").data.mean() == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize(("flag", "value"), [("--measure", "speed"), ("--links", "0"), ("--workload", "heavy")])
def test_a_wrong_flag_is_named(program, flag, value):
    done = subprocess.run([program, "bench", flag, value], capture_output=True, text=True)
    assert done.returncode == 2
    assert value in done.stderr
