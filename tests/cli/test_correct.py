"""`ngram correct` as a filter."""

import pytest

from tests.cli.running import run


@pytest.mark.parametrize("end", [b"", b"\n", b"\r\n\r\n"])
def test_line_ends_come_out_as_they_went_in(harbour, tmp_path, end):
    harbour.save(path := tmp_path / "m.ngram")
    text = b"The keeper  lit the lmap.\r\n\r\n\tIt was late.\nShe sat down." + end
    assert run("correct", str(path), stdin=text).stdout_bytes == text.replace(b"lmap", b"lamp")
