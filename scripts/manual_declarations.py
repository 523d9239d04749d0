"""The manual's tables that are read from the source's own tables and constants. scripts/manual asks for them."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from manual_markdown import capital, codes, plain, table

ROOT = Path(__file__).resolve().parents[1]
SHAPE = r"\{(\d+), (\d+)\}"


def found(path: str, pattern: str) -> list[Any]:
    """Ends the run if nothing is found, so that a declaration that has moved never leaves an empty table."""
    matches = re.findall(pattern, (ROOT / path).read_text(), re.DOTALL)
    if not matches:
        sys.exit(f"{path} no longer has what the manual reads there: {pattern}")
    return matches


def models() -> str:
    path = "reduce/geometry/detector_models.cpp"
    gaps = {"": "", "nullptr": ""}
    grid = rf"ModuleGrid (\w+)\{{\.module = {SHAPE}, \.gap = {SHAPE}(?:, \.seam_columns = (\d))?"
    for name, rows, columns, gap_rows, gap_columns, seam in found(path, grid):
        gaps[f"&{name}"] = f"Gaps of {gap_rows} rows and {gap_columns} columns between modules of {rows} × {columns}"
        gaps[f"&{name}"] += f", and a seam of width {seam} in the middle of each" if seam else ""
    families: dict[tuple[str, str], list[str]] = {}
    for name, rows, columns, pixel, modules, rest in found(
        path, rf'\n +\{{"(\w+)", {SHAPE}, ([\d.]+)e-6(?:, ([&\w]+))?([^\n]*)'
    ):
        left_out = "The corners around its disc" if "disc" in rest else gaps[modules]
        families.setdefault((pixel, left_out), []).append(f"`{name}` {rows} × {columns}")
    rows = [(", ".join(names), *kind) for kind, names in families.items()]
    return table(["Models, with their rows × columns", "Pixel in µm", "Left out"], rows)


def uneven_models() -> str:
    entry = rf'\n +\{{"(\w+)", ChipLayout::(\w+), {SHAPE}, ([\d.]+)e-6'
    kinds = {"cylinder": "On a cylinder", "hexagons": "Hexagons", "cirpad": "Modules on an arc"}
    families: dict[tuple[str, str], list[str]] = {}
    for name, layout, rows, columns, pixel in found("reduce/geometry/uneven_detectors.cpp", entry):
        kind = (pixel, kinds.get(layout, "Larger where chips meet"))
        families.setdefault(kind, []).append(f"`{name}` {rows} × {columns}")
    rows = [(", ".join(names), *kind) for kind, names in families.items()]
    return table(["Models on no even grid", "Pixel in µm", "Their pixels"], rows)


def calibrants() -> str:
    path = "calibration/calibrant.cpp"
    cells = found(path, r'calibrant_of_cell\("(\w+)",\s+\w+\(([\d.]+)(?:, (\d+\.\d+))?')
    [layered] = found(path, r'\.name = "(\w+)".*?push_back\(\{([\d.]+) /')
    rows = [(f"`{name}`", ", ".join(filter(None, lengths))) for name, *lengths in [*cells, layered]]
    return table(["Built-in calibrant", "Its cell in Å"], rows)


def units() -> str:
    names = found("reduce/geometry/units.cpp", r'\{"([^"]+)", Quantity::(?!chi|q_in_plane|q_out_of_plane)')
    return f"The radial units are {codes(names)}."


def failures(kind: str) -> str:
    """In the words of the log."""
    path = {"fit": "fitting/peak_fit", "lattice": "crystal/cell_fit", "guinier": "solution/guinier_fit"}[kind]
    [listed] = found(f"products/{path}.cpp", r"\breason_for\(\w+ \w+\) \{.*?\{(.*?)\};")
    reasons = list(enumerate(re.findall(r'"(.*?)"', re.sub(r'"\s+"', "", listed))))
    return table(["`failure`", "Meaning"], [(str(number), plain(capital(text))) for number, text in reasons[1:]])


def statuses() -> str:
    [listed] = found("storage/nexus/records.hpp", r"enum class FrameStatus .*?\};")
    values = re.findall(r"(\w+) = (\d+),(?: +///< (.*)\.)?", listed)
    return table(
        ["`status`", "Name", "Meaning"], [(number, name.replace("_", " "), why) for name, number, why in values]
    )


def stream_fields() -> str:
    functions = {
        "V1 and V2": ["read_common"],
        "V1, and MAX IV's": ["v1_expected_frames", "read_v1_config"],
        "MAX IV's also": ["read_maxiv_fields"],
        "V2, and Jungfraujoch's": ["read_v2_start_fields", "read_v2_channels"],
        "V2 also": ["read_v2_placement"],
        "Jungfraujoch's also": ["read_jungfraujoch_fields"],
    }
    reading = r'\b(?:text|number|numbers|flag|count|find|shape|saturation|wavelength|nested)\("(\w+)"(?:, "(\w+)")?'
    rows = []
    for stream, names in functions.items():
        bodies = [
            found("protocol/parse/header_fields.cpp", rf"\n( *)\S+ {name}\(.*?\{{(.*?)\n\1\}}")[0][1] for name in names
        ]
        fields = [field for pair in re.findall(reading, "".join(bodies)) for field in pair if field]
        rows.append((stream, codes(dict.fromkeys(fields))))
    return table(["Stream", "The fields of a start that are read"], rows)


def keys(schema: str) -> str:
    """Those that the OpenAPI document describes. Keys with one description share a row."""
    schemas = json.loads((ROOT / "server/control/openapi.json").read_text())["components"]["schemas"]
    meanings: dict[str, list[str]] = {}
    for name, key in schemas[schema]["properties"].items():
        if "description" in key:
            meanings.setdefault(key["description"].removesuffix("."), []).append(name)
    return table(["Key", "Meaning"], [(codes(names), plain(meaning)) for meaning, names in meanings.items()])


def subscriber() -> str:
    [declarations] = found("client/subscriber.hpp", r"\nstruct SubscriberOptions .*(?=\n\n\}  // namespace)")
    [losses] = found("client/loss_tracker.hpp", r"/// Messages that .*?restarted = false;\n\};")
    [example] = found("examples/cpp/follow_peak.cpp", r'#include "client.*')
    public = re.sub(r"\n\n private:.*?(?=\n\};)", "", declarations, flags=re.DOTALL)
    return f"```cpp\n{example}```\n\nThese are its declarations:\n\n```cpp\n{losses}\n{public}\n```"


def amount(path: str, name: str, unit: str = "") -> str:
    """The value of a constant that is a number or a shifted one, with its unit."""
    number = r"(?:std::\w+\{)?(\d[\d'.e]*)U?\}?(?: << (\d+)U?)?\}?;"
    matches = found(path, rf"(?:std::chrono::(\w+)|\S+) {name}(?: = |\{{){number}")
    if len(matches) > 1:
        sys.exit(f"{path} has several constants named {name}")
    [(duration, digits, shift)] = matches
    value = float(digits.replace("'", "")) * 2 ** int(shift or 0)
    if unit == "bytes":
        power = max(power for power in range(4) if value % 1024**power == 0)
        value, unit = value / 1024**power, ("bytes", "KiB", "MiB", "GiB")[power]
    return f"{value:,.0f} {unit or duration}".strip()


def limits() -> str:
    parts = []
    for title, listed in yaml.safe_load((ROOT / "scripts/manual_limits.yml").read_text()).items():
        rows = [(what, amount(*constant.split())) for what, constant in listed.items()]
        parts += [f"## {title}", table(["Of", "At most"], rows)]
    return "\n\n".join(parts)


def scripts(*names: str) -> str:
    rows = []
    for name in names:
        [head] = found(f"scripts/{name}", r"\A#!\S+\n((?:#[^\n]*\n)+)")
        usage, text = re.findall(r"(?:Usage: ([^\n]*)\n)?(.+)", re.sub("(?m)^# ", "", head), re.DOTALL)[0]
        rows.append((f"`{usage.replace('`', '') or 'scripts/' + name}`", plain(text)))
    return table(["Command", "Does"], rows)


TABLES = (
    models,
    uneven_models,
    calibrants,
    units,
    failures,
    statuses,
    stream_fields,
    keys,
    subscriber,
    limits,
    scripts,
)
