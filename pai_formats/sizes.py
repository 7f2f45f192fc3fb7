"""Numbers of bytes, for people."""


def readable(size: int) -> str:
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{size / 1024**power:.1f} {unit}".replace(".0 ", " ")
    return f"{size} bytes"
