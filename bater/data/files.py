"""Listing of a user's folders, without the files that operating systems and tools leave in them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_SYSTEM_NAMES = {
    *(".ds_store", "__macosx", ".localized", "icon\r"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *(".directory", "lost+found", "@eadir", "#recycle", ".nomedia", ".picasa.ini", "__pycache__"),
    *(".gitignore", ".gitkeep", ".gitattributes", ".dvcignore"),
}
_SYSTEM_PATTERN = re.compile(
    r"""
    ^\._                        # macOS's metadata of a file
    | ^~\$ | ^\.~lock\.          # an office program has a file open
    | \.partial$                # bater is writing a file, or was killed at that
    # Windows's metadata of a file, as WSL shows it. Windows shows that colon as U+F03A.
    | [:\uf03a](zone\.identifier|com\.(dropbox|apple)\.[\w.]+|afp_\w+|encryptable|mshield)([:\uf03a]\$data)?$
    """,
    re.VERBOSE,
)
_TEXT_SUFFIXES = {
    *(".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".yaml", ".yml", ".dvc"),
    *(".xml", ".xmp", ".aae"),
}


def entries(folder: Path, everything: bool = False) -> list[Path]:
    """List a folder in order of name. Without `everything`, what systems and tools leave is left out."""
    names = (path.name for path in folder.iterdir() if everything or not is_system_entry(path))
    return [folder / name for name in sorted(names)]


def is_system_entry(path: Path) -> bool:
    """Return whether the path is a hidden folder, or a file that a system or tool leaves, as .DS_Store."""
    name = path.name.lower()
    return name in _SYSTEM_NAMES or bool(_SYSTEM_PATTERN.search(name)) or (name[0] == "." and path.is_dir())


def is_text(path: Path) -> bool:
    """Return whether the suffix is that of notes or labels. All others are tried, so no image is missed."""
    return path.suffix.lower() in _TEXT_SUFFIXES


def walk(folder: Path, everything: bool = False, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield every file below the folder, following links. A folder that cannot be listed is yielded too."""
    if folder.resolve() in _above:
        return
    try:
        content = entries(folder, everything)
    except OSError:
        yield folder
        return
    for path in content:
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where a folder cannot be entered
            yield from walk(path, everything, _above | {folder.resolve()})
        else:
            yield path
