"""What comparing two pictures on their pixels has shown. All the numbers here are stored."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

FIRST = 1
SECOND = -1
NEITHER = 0


class Kind(IntEnum):
    """How alike two pictures are."""

    DIFFERENT = 0
    SIMILAR = 1
    COPY = 2  # one photograph, edited or not


class Change(IntFlag):
    """What was done to one of two pictures."""

    MIRRORED = 1
    TURNED = 2
    REFRAMED = 4  # slightly cropped, shifted or stretched
    BORDERED = 8
    RETONED = 16
    RETOUCHED = 32
    FILTERED = 64  # sharpened, softened or given grain


class Evidence(IntEnum):
    """How much is known of a copy. Each level includes those before it."""

    ILLEGIBLE = -1  # a shrunk page, whose print is too small to tell one digit from another
    THUMBNAILS = 0
    CONFIRMED = 1  # at a resolution where one digit shows
    TRACED = 2  # the derived picture is shown to be made from the other
    RESAVED = 3  # the pixels are the same, but for rounding


class Verdict(NamedTuple):
    """A pair's kind, and for each flaw the picture that has it: FIRST, SECOND or NEITHER."""

    kind: Kind = Kind.DIFFERENT
    cropped: int = NEITHER
    covered: int = NEITHER  # has a border, a caption or a watermark
    greyed: int = NEITHER
    changes: Change = Change(0)
    derived: int = NEITHER  # was enlarged, converted or recompressed from the other
    evidence: Evidence = Evidence.THUMBNAILS

    @property
    def is_edit(self) -> bool:
        """Whether one picture is more than the other resized, recompressed or converted."""
        return bool(self.cropped or self.covered or self.greyed or self.changes)

    def swapped(self) -> "Verdict":
        """Return the verdict on the same pair in the other order."""
        return self._replace(cropped=-self.cropped, covered=-self.covered, greyed=-self.greyed, derived=-self.derived)

    def flaws_of(self, picture: int) -> set[str]:
        """Name the flaws of the FIRST or the SECOND picture."""
        flaws = {"cropped": self.cropped, "covered": self.covered, "greyed": self.greyed, "derived": self.derived}
        return {name for name, flawed in flaws.items() if flawed == picture}

    def describe_changes(self) -> list[str]:
        """Say in a few words each what makes one picture an edit of the other."""
        changes = self.changes
        is_bordered = Change.BORDERED in changes
        is_turned = Change.TURNED in changes
        said = {
            "cropped": self.cropped or (Change.REFRAMED in changes and not is_bordered and not is_turned),
            "framed": is_bordered,
            "captioned or watermarked": self.covered and not is_bordered,
            "black and white": self.greyed,
            "mirrored": Change.MIRRORED in changes,
            "turned": is_turned,
            "light or colour changed": Change.RETONED in changes and not self.greyed,
            "retouched": Change.RETOUCHED in changes and not self.covered,
            "sharpness or grain changed": Change.FILTERED in changes,
        }
        return [words for words, holds in said.items() if holds]
