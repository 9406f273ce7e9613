"""The modules that each stage loads by a name in params.yaml, which no import statement shows."""

from bater.settings import Settings
from bater.signals.recipes import recipe_named, signals_in_use
from bater.workflow.loaders import image_loader


def stage_arguments(script: str, settings: Settings) -> list[str]:
    """Return the arguments that select code in a stage's script, each of which gets its own fingerprint.

    A script whose code does not depend on its argument has one fingerprint, for the argument "".
    """
    defences = list(settings.defences.compare)
    arguments = {
        "attack": settings.attack.names,
        "adaptive": settings.adaptive.attacks,
        "compare": settings.experiments.detectors,
        "train_defence": defences,
        "defence": defences,
    }
    return [name for name in arguments.get(script, [""]) if "/" not in name]  # `check` refuses such a name


def chosen_modules(package: str, script: str, argument: str, settings: Settings) -> list[str] | None:
    """Return the names that a stage loads from the registry in `package`, or None if they are unknown."""
    match package, script:
        case "bater.signals", _:
            return _chosen_signals(script, argument, settings)

        case "bater.attacks.standard.methods", "check":
            return [extra.method for extra in settings.attack.extra.values()]
        case "bater.attacks.standard.methods", "attack":
            return [settings.attack.method_of(argument)]
        case "bater.attacks.standard.methods", "attack_sparse":
            return ["foolbox"]
        case "bater.attacks.standard.methods", "attack_twin":
            return ["pgd"]

        case "bater.attacks.adaptive.methods", "adaptive":
            return [argument]
        case "bater.attacks.adaptive.methods", "check" | "evasion" | "evasion_curve" | "defence":
            return settings.adaptive.attacks
        case "bater.attacks.adaptive.methods", _:
            return []

        case "bater.training.threat_models.kinds", "train" | "train_twin":
            return list(settings.train.channel.kinds)
        case "bater.training.threat_models.kinds", "train_defence" | "defence":
            defence = settings.defences.compare[argument]
            return list(defence.training(settings.train).channel.kinds | defence.channel.kinds)
    return None


def _chosen_signals(script: str, argument: str, settings: Settings) -> list[str]:
    own, experiments = signals_in_use(settings.detector), settings.experiments
    if settings.witness.enabled and script not in ("passes", "compare_twin", "compare"):
        own.append("witness")
    match script:
        case "smooth" | "certify" | "defence":
            return []
        case "passes" | "compare_twin" | "compare":
            compared = argument or "bater"
            return own if compared == settings.detector.name else list(recipe_named(compared).signals)
        case "check":
            others = [*experiments.detectors, *(["bater"] if experiments.passes else [])]
            return [*own, *(name for each in others for name in recipe_named(each).signals)]
        case "features" | "evaluate":  # they also compute and judge BATer
            return [*own, "wasserstein"]
    return own


def training_budgets(script: str, argument: str, settings: Settings) -> list[float]:
    """Return the budget of each attack that this stage trains against."""
    if script == "witness" and settings.witness.is_trained:
        return [settings.witness_budget]
    if script not in ("train", "train_twin", "train_defence"):
        return []
    train = settings.defences.compare[argument].training(settings.train) if argument else settings.train
    return [attack.eps for attack in train.channel.attacks]


def optional_modules(module: str, settings: Settings) -> list[str]:
    """Return the modules that `module`, which is not a registry, imports by name under these settings."""
    return [image_loader(settings)] if module == "stages.prepare" else []
