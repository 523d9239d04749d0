"""Takes a packaged program through every kind of source and product."""

import json
import re

import numpy as np

from tests.packaging.checks import output_of
from tests.support.epics import reduce_over_pva
from tests.support.every_kind import EVERY_KIND, ceria_frames, write_calibration, write_settings
from tests.support.files import run_reduce, write_frames
from tests.support.folder import image_bytes, watching
from tests.support.saving import call
from tests.support.service import Service
from tests.support.streams import jungfraujoch_series, maxiv_series, v1_series, v2_series

# The array of each kind that is compared.
COMPARED = dict.fromkeys(EVERY_KIND, "intensity") | {"peak": "area", "regions": "sum", "statistics": "total"}
COMPARED |= {"fit": "centre", "strain": "e11", "lattice": "a", "guinier": "rg", "over": "mean", "spots": "row"}


def check_every_source(packaged, built, folder):
    """Each gives the bits that the built program makes of an HDF5 file."""
    forms = re.search(r"one of (.*)", output_of(packaged, "serve", "--source", "none", status=2))[1]
    assert re.findall(r"(\w+):(?://|PATH)", forms) == ["tcp", "ipc", "folder", "pva"], "add the new source below"
    poni = write_calibration(folder / "ceria.poni")
    frames = ceria_frames(poni, 3)
    source = write_frames(folder / "ceria.h5", frames)
    expected = run_reduce(built, folder / "expected.h5", source, "--poni", poni, "--bins", 40)["radial:I"]
    assert np.isfinite(expected).all()

    def check(series):
        np.testing.assert_array_equal(series["radial"]["intensity"], expected)

    with Service(packaged, "--poni", poni, "--bins", 40, source=f"ipc://{folder}/in", cwd="/") as service:
        service.detector.bind(service.source)
        for messages in (v1_series(frames, 1), v2_series(frames, 2), jungfraujoch_series(frames, 3, "bszstd")):
            check(service.reduce(messages))
    with Service(packaged, "--poni", poni, "--bins", 40, cwd="/") as service:
        check(service.reduce(maxiv_series(frames)))

    (watched := folder / "watched").mkdir()
    with watching(packaged, watched, poni, "--bins", 40, "--series-frames", 3, "--series-pause", 0, cwd="/") as service:
        for extension in (".cbf", ".tif", ".edf"):
            for number, frame in enumerate(frames):
                (watched / f"frame_{number:04}{extension}").write_bytes(image_bytes(frame, extension))
            check(service.collect())
        source.rename(watched / source.name)
        check(service.collect())
    check(reduce_over_pva(packaged, frames, "--poni", poni, "--bins", 40, cwd="/"))


def every_product(program, folder):
    poni = write_calibration(folder / "ceria.poni")
    settings = write_settings(folder / "all.toml", poni=str(poni), bins=250, errors="poisson", reductions=EVERY_KIND)
    frames = ceria_frames(poni, 4)
    with Service(program, "--config", settings, "--save", folder / "saved", "--save-wait", 60, cwd="/") as service:
        call(service, "POST", "/api/values", {"series": 1, "frame": 0, "values": {"x": [0, 1, 2, 3]}})
        return service.reduce(v2_series(frames)), json.loads(service.request("GET", "/api/openapi.json")[1])


def check_every_product(packaged, built, folder):
    series, description = every_product(packaged, folder)
    kinds = re.search(r'"enum": (\["pattern".*?\])', json.dumps(description))[1]
    assert set(json.loads(kinds)) - {None} == set(EVERY_KIND), "add the new kind to EVERY_KIND"
    expected = every_product(built, folder)[0]
    for kind, array in COMPARED.items():
        ours, theirs = (
            [message[array] for message in each.messages if message["topic"] == f"pattern/{kind}/"]
            for each in (series, expected)
        )
        # A map's last message holds all the earlier ones.
        ours, theirs = (each[-1] if kind == "over" else np.concatenate(each) for each in (ours, theirs))
        assert np.isfinite(theirs).any(), kind
        # Fits go through Eigen, of which a package may have another release.
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-9, err_msg=kind)
    assert series.end["file"] and not series.end["file_error"]
    output_of(packaged, "export", series.end["file"], "--to", "csv", "-o", folder / "text")
    assert list((folder / "text").glob("*.csv"))
