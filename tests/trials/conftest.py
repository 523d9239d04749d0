"""Trials take minutes, or need root and further programs. They run only where this folder or a file in it is named."""

from pathlib import Path

FOLDER = Path(__file__).parent


def pytest_ignore_collect(config):
    named = (config.invocation_params.dir / argument.split("::")[0] for argument in config.args)
    return None if any(path.resolve().is_relative_to(FOLDER.resolve()) for path in named) else True
