"""A built application as text and as JSON."""

from mcugen.workflows.application import Build


def build_text(built: Build) -> str:
    board, used = built.image.project.board, built.footprint
    if not (used and board.flash_bytes and board.ram_bytes):
        return f"Built {built.image.path}."
    return (
        f"Built {built.image.path}: {used.flash_bytes:,} of {board.flash_bytes:,} bytes of flash, "
        f"{used.ram_bytes:,} of {board.ram_bytes:,} of RAM."
    )


def build_json(built: Build) -> dict[str, object]:
    project, used = built.image.project, built.footprint
    return {
        "board": project.board.name,
        "platform": project.platform.value,
        "image": str(built.image.path),
        "flash_bytes": used and used.flash_bytes,
        "ram_bytes": used and used.ram_bytes,
    }
