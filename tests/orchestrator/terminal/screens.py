import unicodedata


def one_screen(out):
    """Its words on one line, once it is seen to take at most 30 lines of 120 columns."""
    lines = out.removesuffix("\n").split("\n")
    widths = [len(line) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in line) for line in lines]
    assert len(lines) <= 30 and max(widths) <= 120, out
    return " ".join(out.split())
