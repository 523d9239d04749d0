"""GSAS-II's importers. It is in no package registry, so $RINGSTREAM_GSAS_II names a checkout of its source."""

import os
import pickle
import subprocess
import sys

import pytest

# A process of its own, since GSAS-II changes the import path and keeps settings in the home folder.
SCRIPT = """
import pickle, sys
from GSASII import GSASIIscriptable as gsas
gsas.LoadG2fil()
read = {
    path: [
        dict(zip(("x", "y", "weight"), each.powderdata), sample=each.Sample, wavelength=each.instdict.get("wave"))
        for each in gsas.import_generic(path, gsas.Readers["Pwdr"])
    ]
    for path in sys.argv[1:]
}
with open("histograms", "wb") as file:
    pickle.dump(read, file)
"""


def histograms(paths, scratch):
    """For each file, those that a script gets from it. Skips the test where there is no GSAS-II."""
    source = os.environ.get("RINGSTREAM_GSAS_II")
    if not source:
        pytest.skip("no GSAS-II; set RINGSTREAM_GSAS_II to a checkout of its source")
    environment = os.environ | {"PYTHONPATH": os.path.abspath(source), "HOME": str(scratch)}
    command = [sys.executable, "-c", SCRIPT, *map(str, paths)]
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    read = pickle.loads((scratch / "histograms").read_bytes())
    return [read[str(path)] for path in paths]
