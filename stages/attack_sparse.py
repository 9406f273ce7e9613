"""Attack evaluation images in the L1 and L0 norms."""

from bater.core.storage import write_text
from bater.settings import Settings
from bater.workflow import paths
from stages.runner import quick_imports, run


def attack_sparse(settings: Settings) -> None:
    names = settings.attack.sparse.names
    write_text(paths.SPARSE / "attacks.txt", "\n".join([*names, ""]))  # DVC warns of an empty folder
    if not names:
        return
    with quick_imports():
        from bater.attacks.standard.sparse import sparse_table
        from bater.data.store import ImageTable
        from stages.network import trained_network
    network, clean = trained_network(settings), ImageTable(paths.images("clean"))
    for name in names:
        sparse_table(name, settings.attack, network, clean, settings.seed, paths.sparse(name))


if __name__ == "__main__":
    run(attack_sparse)
