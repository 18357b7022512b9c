import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """A function that unpacks an archive and makes its backbone the only model on the hub."""

    def unpack(archive: Path) -> Path:
        shutil.unpack_archive(archive, tmp_path)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        return tmp_path

    return unpack
