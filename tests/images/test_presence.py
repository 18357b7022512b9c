import os
import threading

from lookalike.images import presence
from lookalike.images.presence import missing_files


def test_a_file_is_gone_from_a_folder_that_is_there_and_away_with_one_that_is_not(tmp_path):
    (tmp_path / "unmounted").mkdir()
    (tmp_path / "here.jpg").touch()
    (tmp_path / "shard.tar").touch()
    expected = {"deleted.jpg": "gone", "unmounted/a.jpg": "away", "unplugged/a.jpg": "away", "old.tar/a.jpg": "away"}
    paths = [str(tmp_path / name) for name in ("here.jpg", "shard.tar/a.jpg", *expected)]
    found = missing_files([*paths, "", "s3://bucket/a.jpg"])
    assert found == {str(tmp_path / name): state for name, state in expected.items()}


def test_a_drive_that_does_not_answer_is_away_and_is_not_asked_again_until_it_does(tmp_path, monkeypatch):
    picture = tmp_path / "a.jpg"
    picture.touch()
    is_back = threading.Event()
    asked = []

    def hanging_isfile(path):
        asked.append(threading.current_thread())
        return is_back.wait()

    with monkeypatch.context() as patch:
        patch.setattr(presence, "PATIENCE_SECONDS", 0.05)
        patch.setattr(os.path, "isfile", hanging_isfile)
        found = [missing_files([str(picture)]) for _ in range(3)]
        is_back.set()
    assert found == [{str(picture): "away"}] * 3
    [thread] = asked
    thread.join()
    assert missing_files([str(picture)]) == {}
