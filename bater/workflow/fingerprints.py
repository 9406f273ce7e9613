"""Fingerprints: for each stage, a file with digests of the code that it runs, on which the stage depends."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bater.core.storage import replacing
from bater.settings import Settings
from bater.signals import BASELINES
from bater.workflow import packaged
from bater.workflow.chosen import chosen_modules, optional_modules, stage_arguments, training_budgets
from bater.workflow.imports import digest_of, import_closure, imported_names, parse
from bater.workflow.loaders.files import locate

FOLDER = Path("data/fingerprints")
SCRIPT = "fingerprint"

_REGISTRY = "bater.core.registry"
# The one module that calls the user's factory.
_CALLS_FACTORY = "bater/workflow/loaders/factory.py"
_FACTORY = "network"


@dataclass(frozen=True)
class Fingerprints:
    """Computes and writes the fingerprints of the stages of the project in the working folder."""

    settings: Settings

    def of(self, script: str, argument: str = "") -> str:
        """Return a stage's fingerprint: a line for each file that it runs, with a digest of the file.

        The digest of a Python file ignores comments, docstrings and formatting.
        """
        files = self.files(script, argument)
        lines = [f"{_digest(files[label])}  {label}\n" for label in sorted(files)]
        # They may follow attack.eps, and dvc.yaml cannot depend on a parameter only at times.
        lines += [f"{eps}  eps\n" for eps in training_budgets(script, argument, self.settings)]
        return "".join(lines)

    def files(self, script: str, argument: str = "") -> dict[str, Path]:
        """Return the files that a stage imports or loads by name, with templates and the user's network."""
        roots = {"stages": packaged.root(), "bater": packaged.PACKAGE.parent}
        files = import_closure(
            [f"stages.{script}"],
            lambda top: [roots[top]] if top in roots else [],
            partial(self._loaded_by, script, argument),
            # Every stage imports this module, and through it the recipes, but no result depends on that.
            skipped=__name__,
        )
        for label, file in list(files.items()):
            if file.name == "__init__.py" and (templates := file.with_name("templates")).is_dir():
                package = label.removesuffix(file.name)
                below = filter(Path.is_file, templates.glob("[!.]*"))
                files |= {package + each.relative_to(file.parent).as_posix(): each for each in below}
        return files | self._users_files() if _CALLS_FACTORY in files else files

    def write(self) -> None:
        """Write every stage's fingerprint to data/fingerprints."""
        with replacing(FOLDER) as folder:
            folder.mkdir()
            for name, (script, argument) in self._stages().items():
                (folder / name).write_text(self.of(script, argument), "utf-8")

    def refresh(self, script: str, argument: str = "") -> None:
        """Rewrite the fingerprints if this stage is about to run other code than its fingerprint lists.

        That happens after an edit during a run, or with `dvc repro --single-item`. DVC would otherwise record
        the result under the old fingerprint.
        """
        argument = argument if argument in stage_arguments(script, self.settings) else ""
        path = FOLDER / _name(script, argument)
        if path.is_file() and path.read_text("utf-8") != self.of(script, argument):
            self.write()

    def _stages(self) -> dict[str, tuple[str, str]]:
        return {
            _name(script, argument): (script, argument)
            for script in packaged.scripts()
            if script != SCRIPT
            for argument in stage_arguments(script, self.settings)
        }

    def _loaded_by(self, script: str, argument: str, module: str) -> list[str]:
        """Return the modules that `module` loads by name in this stage. An unknown registry loads all."""
        package = packaged.PACKAGE.parent.joinpath(*module.split("."), "__init__.py")
        if not package.is_file() or _REGISTRY not in parse(package.read_bytes()).imports:
            return optional_modules(module, self.settings)
        names = chosen_modules(module, script, argument, self.settings)
        if names is None:
            names = [file.stem for file in package.parent.glob("*.py")]
        # A signal that is not among our own is a baseline.
        own = [
            name for name in names if module != "bater.signals" or package.with_name(f"{name}.py").is_file()
        ]
        return [f"{module if name in own else BASELINES}.{name}" for name in names]

    def _users_files(self) -> dict[str, Path]:
        """Return the user's network file, and the files that it imports from its folder or the project."""
        file = locate(self.settings.model.name.rpartition(":")[0])
        if file is None or not file.is_file():
            return {}
        imported = import_closure(imported_names(file), lambda top: [file.resolve().parent, Path.cwd()])
        return {_FACTORY: file} | {f"{_FACTORY}/{label}": each for label, each in imported.items()}


def _name(script: str, argument: str) -> str:
    return f"{script}-{argument}" if argument else script


def _digest(file: Path) -> str:
    content = file.read_bytes()
    return parse(content).digest if file.suffix == ".py" else digest_of(content)
