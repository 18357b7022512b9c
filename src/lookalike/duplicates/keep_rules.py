"""Rank a group's files by which is best to keep, and say why."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from lookalike.duplicates import traits
from lookalike.duplicates.albums import mirrored_folders
from lookalike.duplicates.files import File
from lookalike.duplicates.surroundings import Place, Surroundings, composed
from lookalike.sources.folders import is_under
from lookalike.sources.names import date_in_name

_COPY_NAME = re.compile(r"(?i)\b(copy|copies|kopie|copie|copia|backups?)\b|\(\d+\)")
_EDIT_NAME = re.compile(r"(?i)(?<![a-z])(edit(s|ed)?|bearbeitet|modifié|editado|retouch(ed)?|export(s|ed)?)(?![a-z])")
_MAX_REASONS = 3


class _ContentScore(NamedTuple):
    """The claims that files with the same bytes share."""

    is_uncropped: bool = True
    is_uncovered: bool = True
    is_coloured: bool = True
    is_raw: bool = False
    has_video: bool = False
    is_deep: bool = False
    has_layers: bool = False
    is_source: bool = True
    pixels: int = 0
    is_heif: bool = False
    has_more_channels: int = 0
    exif_fields: int = 0


class _FileScore(NamedTuple):
    is_out_of_trash: bool
    is_unmovable: bool
    is_live: bool
    is_out_of_downloads: bool
    sidecars: int
    has_dated_name: bool
    size: int
    plain_name: int
    folder: tuple[int, ...]
    age: int
    short_path: int


class KeepScore(NamedTuple):
    """A file's claims to be kept, in the order in which they decide. Higher is better."""

    preference: int
    content: _ContentScore
    file: _FileScore

    def claims(self) -> dict[str, object]:
        """Return all of them by name."""
        return {"preference": self.preference} | self.content._asdict() | self.file._asdict()


_REASONS = {
    "preference": "it is in a preferred folder",
    "is_uncropped": "it is the least cropped",
    "is_uncovered": "it has no border, caption or watermark",
    "is_coloured": "it has its colours",
    "is_raw": "it is the RAW file",
    "has_video": "it is a motion photo",
    "is_deep": "it has more than 8 bits a channel",
    "has_layers": "it has its layers",
    "is_source": "another seems to be enlarged, converted or recompressed from it",
    "pixels": "it has the highest resolution",
    "is_heif": "it is the camera's HEIC",
    "has_more_channels": "it has transparency, or an HDR or depth map",
    "exif_fields": "it has its EXIF",
    "is_out_of_trash": "it is not in a trash or cache folder",
    "is_unmovable": "a table, a link, a library or a RAW file relies on it",
    "is_live": "it has its Live Photo video",
    "is_out_of_downloads": "it is not in a download folder",
    "sidecars": "its sidecars tell more",
    "has_dated_name": "its name has its date",
    "size": "it is the least compressed",
    "plain_name": "its path is not a copy's or a backup's",
    "folder": "another is in a folder that may be an album or a backup",
    "age": "it is the oldest file",
    "short_path": "it has the shortest path",
}


class KeepRules:
    """Scores the files of one run."""

    def __init__(self, surroundings: Surroundings, preferred_folders: Sequence[str]) -> None:
        self._surroundings = surroundings
        self._preferred_folders = [composed(folder) for folder in preferred_folders]
        self._folder_scores: dict[str, tuple[int, ...]] = {}

    def rank_folders(self, identical: Sequence[Sequence[File]]) -> None:
        """Put the folders that mirror others last, and in one order, so that the files to keep lie together."""
        mirrored = mirrored_folders(([file.path for file in files] for files in identical), self._surroundings)
        oldest: dict[str, float] = {}
        for files in identical:
            for file in files:
                folder = os.path.dirname(file.path)
                oldest[folder] = min(file.modified, oldest.get(folder, file.modified))
        for number, folder in enumerate(sorted(mirrored)):
            pictures = self._surroundings.count_pictures(folder)
            self._folder_scores[folder] = (0, pictures, -int(oldest[folder]), -len(folder), -number)

    def is_preferred(self, file: File) -> bool:
        """Tell whether a file is in one of the folders that the user prefers."""
        return self._preference_rank(file) < len(self._preferred_folders)

    def score(self, file: File, kind: str, flaws: Collection[str] = ()) -> KeepScore:
        """Score a file within a group of this kind. `flaws` are those that the verdicts on its picture have named."""
        around = self._surroundings
        place = around.place_of(file.path)
        names = [_COPY_NAME, _EDIT_NAME] if kind == "edit" else [_COPY_NAME]
        file_score = _FileScore(
            is_out_of_trash=place > Place.TRASH,
            is_unmovable=file.unmovable_reason is not None,
            is_live=around.video_of(file.path) is not None,
            is_out_of_downloads=place > Place.DOWNLOADS,
            sidecars=len(around.facts_beside(file.path)) + len(around.work_beside(file.path)),
            has_dated_name="taken" not in file.facts and bool(date_in_name(os.path.basename(file.path))),
            size=0 if kind == "edit" else file.size,  # an edit is often saved larger than its original
            plain_name=-sum(len(name.findall(file.path)) for name in names),
            folder=self._folder_scores.get(os.path.dirname(file.path), (1,)),
            age=-int(file.modified),
            short_path=-len(file.path),
        )
        content = _ContentScore() if kind == "identical" else _score_content(file, flaws, kind)
        return KeepScore(-self._preference_rank(file), content, file_score)

    def _preference_rank(self, file: File) -> int:
        if self._preferred_folders:
            paths = [composed(path) for path in (*file.paths, os.path.realpath(file.path))]
            for rank, folder in enumerate(self._preferred_folders):
                if any(is_under(path, folder) for path in paths):
                    return rank
        return len(self._preferred_folders)


def explain_choice(best: KeepScore, others: Iterable[KeepScore]) -> str:
    """Say what decides for the best file against each of the others."""
    ours = best.claims()
    deciding = {next((name for name, claim in other.claims().items() if claim != ours[name]), None) for other in others}
    reasons = [_REASONS[name] for name in ours if name in deciding]
    return "; ".join(reasons[:_MAX_REASONS]) or "it comes first by name"


def _score_content(file: File, flaws: Collection[str], kind: str) -> _ContentScore:
    holds = file.traits.holds
    is_heif = file.traits.format == "HEIF"
    is_master_format = kind != "edit"  # which an edit may well be saved in
    return _ContentScore(
        is_uncropped="cropped" not in flaws,
        is_uncovered="covered" not in flaws,
        is_coloured="greyed" not in flaws,
        is_raw=traits.RAW_DATA in holds,
        has_video=traits.VIDEO in holds,
        is_deep=traits.DEPTH in holds and is_master_format,
        has_layers=traits.LAYERS in holds and is_master_format,
        is_source="derived" not in flaws,
        pixels=file.pixels,
        is_heif=is_heif,
        has_more_channels=len(holds & {traits.TRANSPARENCY, traits.AUXILIARY}),
        exif_fields=sum(name in file.facts for name in ("taken", "camera", "latitude")),
    )
