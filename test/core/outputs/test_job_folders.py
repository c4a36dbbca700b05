from pathlib import Path

from pdfnet_core.outputs.job_folders import choose_folders
from pdfnet_core.outputs.job_record import JobRecord, write_record


def names(*recordings):
    Path("out").mkdir(exist_ok=True)
    return [folder.name for folder in choose_folders(list(map(Path, recordings)), Path("out"))]


def test_a_folder_is_named_after_its_recording_and_its_parents_if_need_be():
    Path("run.2").mkdir()
    assert names("a.mcap", "x/b c.mp4", "run.2") == ["a", "b c", "run.2"]
    assert names("mon/a.mcap", "tue/a.mcap") == ["mon_a", "tue_a"]
    assert names("mon/cam/a.mp4", "tue/cam/a.mp4") == ["mon_cam_a", "tue_cam_a"]
    assert names("a.mp4", "a.avi") == ["a_mp4", "a_avi"]
    assert len({name.lower() for name in names("a.mp4", "A.mp4")}) == 2


def test_a_recording_keeps_its_folder_when_a_namesake_comes(tmp_path):
    write_record(Path("out/a"), JobRecord(str(tmp_path.resolve() / "mon/a.mcap"), "", {}))
    assert names("tue/a.mcap", "mon/../mon/a.mcap") == ["tue_a", "a"]
    assert names("tue/a.mcap", "b.mcap") == ["tue_a", "b"]
