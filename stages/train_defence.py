"""Train the network of one entry of `defences.compare`, or copy the run's network if it needs no other."""

from bater.settings import Settings
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run
from stages.training import train_into, without_weight_noise


def train_defence(settings: Settings, name: str) -> None:
    defence = settings.defences.compare[name]
    if not defence.trains:
        trained_network(settings).save(paths.defence_network(name))
        return
    own = settings.model_copy(update={"train": defence.training(settings.train)})
    # That a defence collapses is a finding of the comparison, which the report states.
    train_into(
        paths.defence_network(name), without_weight_noise(own) if defence.twin else own, may_collapse=True
    )


if __name__ == "__main__":
    run(train_defence)
