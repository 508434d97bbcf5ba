"""What every corpus reader does to a faulty box or an oversized caption."""

from octobert.data.records import Box, Caption, Notes
from octobert.data.spelling import check_length
from octobert.errors import InputError

MAX_BOXES = 1000  # of one caption


def mend_box(corners: Box, width: float, height: float, notes: Notes, place: str) -> Box | None:
    """Pixel corners as fractions of the image. None if the box covers none of it."""
    x0, y0, x1, y1 = corners
    ordered = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
    left, top = max(ordered[0], 0), max(ordered[1], 0)
    right, bottom = min(ordered[2], width), min(ordered[3], height)
    if left >= right or top >= bottom:
        notes.add("boxes with no area inside the image, left out", place)
        return None
    if ordered != corners:
        notes.add("boxes with swapped corners, put in order", place)
    if (left, top, right, bottom) != ordered:
        notes.add("boxes past the border, clipped", place)
    return left / width, top / height, right / width, bottom / height


def checked(caption: Caption, notes: Notes, place: str) -> Caption:
    check_length(caption.text)
    boxes = sum(len(phrase.boxes) for phrase in caption.phrases)
    if boxes > MAX_BOXES:
        raise InputError(f"the caption has {boxes:,} boxes, and the limit is {MAX_BOXES:,}")
    if not boxes:
        notes.add("captions with no box, used for words alone", place)
    return caption
