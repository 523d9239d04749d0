"""Settings files in the encodings that editors save."""

import subprocess

import pytest

from tests.support.service import PATIENCE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# 样品的名称\nno_such_key = 1".encode("gbk"), "no_such_key"),
        ("# µ\r\nbins = 'fünf'".encode("utf-16"), "fünf"),
        ("# µ\nsample = '5µm'".encode("latin-1"), "line 2: not valid TOML: this text is not UTF-8"),
        ("bins = 5\n".encode("utf-16") + b"a", "s.toml: it starts as UTF-16 but is damaged"),
    ],
    ids=["comment in GBK", "UTF-16", "value in Latin-1", "damaged UTF-16"],
)
def test_a_comment_may_be_in_any_encoding_but_a_value_is_never_guessed(program, tmp_path, content, cause):
    (tmp_path / "s.toml").write_bytes(content)
    command = [program, "reduce", "--config", tmp_path / "s.toml", tmp_path / "in.h5", "-o", tmp_path / "out.h5"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=PATIENCE)
    assert done.returncode == 2 and cause in done.stderr
