import json
from pathlib import Path

import pytest

from helpers import ROOT
from pdfnet_core import PdfnetError
from pdfnet_core.outputs.job_record import read_record, remove_record, write_record

RELEASED = (ROOT / "test/released/job-1.json").read_text()


def test_format_1_opens_whole():
    Path("job.json").write_text(RELEASED)
    record = read_record(Path())
    assert (record.recording, record.finished, record.frames) == ("/data/monday/drive", True, 4)
    write_record(Path("again"), record)
    assert json.loads(Path("again/job.json").read_text()) == json.loads(RELEASED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RELEASED.replace('"version": 1', '"version": 2'), "format 2.*update"),
        (RELEASED[:100], "is no record"),
        ('{"format": "mine"}', "is no record"),
        ("[]", "is no record"),
    ],
    ids=["newer", "cut", "foreign", "list"],
)
def test_any_other_file_is_refused_and_kept(text, message):
    Path("job.json").write_text(text)
    with pytest.raises(PdfnetError, match=rf"job\.json.*{message}"):
        read_record(Path())
    remove_record(Path())
    assert Path("job.json").read_text() == text
