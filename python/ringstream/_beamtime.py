"""A beamtime's files, on a Dask cluster."""

from __future__ import annotations

import json
import logging
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ringstream import _core
from ringstream._beamtime_file import FileOutcome, FileTask
from ringstream._cards import engine_of_worker
from ringstream._errors import Error, InputError
from ringstream._options import FilePath, settings_json, shows_keywords

if TYPE_CHECKING:
    import distributed

logger = logging.getLogger("ringstream")


def _output_name(location: str, root: FilePath | None, suffix: str) -> Path:
    file, _, dataset = location.partition("::")
    name = Path(file).name if os.path.isdir(file) else Path(file.removesuffix(".gz")).stem.removesuffix("_master")
    if not os.path.exists(file) and re.search(r"[*?[]", name):
        name = re.sub(r"[_.-]*(\[.*?]|[*?])+", "", name) or Path(file).parent.name
    stem = "_".join([name, *re.findall(r"[\w.+-]+", dataset)])
    if root is None:
        return Path(stem + suffix)
    if not Path(file).is_relative_to(os.path.abspath(root)):
        raise InputError(f"{file} is not in or below the root {root}")
    return Path(file).parent.relative_to(os.path.abspath(root)) / (stem + suffix)


def _name_outputs(inputs: Iterable[FilePath], folder: FilePath, root: FilePath | None, suffix: str) -> dict[Path, str]:
    if not re.fullmatch(r"\.\w+", suffix):
        raise InputError(f"the suffix is {suffix!r}; expected one such as '.nxs' or '.h5'")
    named: dict[Path, str] = {}
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        file, mark, dataset = os.fspath(given).partition("::")
        location = os.path.abspath(file) + mark + dataset
        output = os.path.abspath(folder) / _output_name(location, root, suffix)
        if named.setdefault(output, location) != location:
            advice = "pass root= to keep their folders" if root is None else "reduce them into different folders"
            raise InputError(f"{named[output]} and {location} would both become {output}; {advice}")
    if not named:
        raise InputError("no input is named; expected FILE or FILE::DATASET")
    return named


def _run_on_worker(task: FileTask) -> FileOutcome:
    from distributed import get_worker

    device, threads = task.settings.get("device", "auto"), int(task.settings.get("threads", 0))
    try:
        return task.run(lambda: engine_of_worker(get_worker().address, device, threads))
    except (Error, OSError) as error:
        return task.failure(str(error))


def _run_on_cluster(client: distributed.Client, tasks: list[FileTask]) -> Iterator[FileOutcome]:
    from distributed import KilledWorker, as_completed

    # Fresh keys, since the same task has another result once the files have changed.
    futures = {client.submit(_run_on_worker, task, key=f"reduce_beamtime-{uuid.uuid4().hex}"): task for task in tasks}
    suspects = []
    try:
        for future in as_completed(futures, loop=client.loop):
            task = futures.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                if len(tasks) > 1:
                    suspects.append(task)
                else:
                    yield task.failure("every worker that tried it died; their logs may say why")
            except Exception as error:
                yield task.failure(repr(error))
    finally:
        client.cancel(list(futures))
    # Dask blames all that a dead worker had been given, so each gets a turn alone.
    for task in suspects:
        yield from _run_on_cluster(client, [task])


@shows_keywords(_core.file_keywords(), without=("output", "export_dir", "read_only"))
def reduce_beamtime(
    client: distributed.Client,
    inputs: Iterable[FilePath],
    folder: FilePath,
    *,
    root: FilePath | None = None,
    suffix: str = ".nxs",
    config: FilePath | None = None,
    overwrite: bool = False,
    on_outcome: Callable[[FileOutcome], object] | None = None,
    **settings: Any,
) -> list[FileOutcome]:
    """Reduces each input to a NeXus file of its own, as ``ringstream reduce`` would, and skips those that are done.

    An input is done if its output is complete, and neither the settings, the files that they name, the input's files
    nor the output have changed since. One that fails is logged as an error, and does not stop the others.

    Each of a worker's threads reduces one file, and two keep a card busy. Switch Dask's memory limit off, since it
    cannot spill an engine's memory. A worker that sees several cards takes the one with the fewest workers. With
    ``device="cuda"``, one without a card fails its inputs.

    Args:
        client: A Dask client, whose workers see the same files under the same names.
        inputs: HDF5 files, as "FILE" or "FILE::DATASET"; or folders, patterns or stacks of CBF, TIFF or EDF.
        folder: Where scan_master.h5 becomes scan.nxs, as do the folder scan and the pattern scan_*.cbf.
        root: The inputs' folders below this one are repeated below `folder`.
        suffix: Of the outputs. GSAS-II opens only ".h5".
        config: A settings file. Other arguments win over it.
        overwrite: Also replace outputs that this function did not make from the same input, or that were edited.
        on_outcome: Called as each input is finished.
        **settings: Keys of ``ringstream reduce``: ``poni="calib.poni", cake=(500, 36), device="cuda"``.

    Returns:
        An outcome for each input, in their order.

    Raises:
        InputError: A setting is unusable, or two inputs would share an output. Nothing was started.
    """
    outputs = _name_outputs(inputs, folder, root, suffix)
    file = None if config is None else os.fspath(config)
    text, setting_files = _core.portable_file_settings(file, settings_json(settings))
    portable = json.loads(text)
    portable.pop("overwrite", None)
    tasks = [
        FileTask(location, output, portable, tuple(setting_files), overwrite) for output, location in outputs.items()
    ]

    outcomes = {}
    for outcome in _run_on_cluster(client, tasks):
        outcomes[outcome.output] = outcome
        if not outcome.done:
            logger.error("%s: %s: %s", outcome.input, outcome.status, "; ".join(outcome.problems[:3]))
        if on_outcome:
            on_outcome(outcome)
    return [outcomes[output] for output in outputs]
