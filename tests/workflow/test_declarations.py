"""dvc.yaml against what the stages really do. A dependency that it lacks serves stale results for ever."""

import shutil
from pathlib import Path

import pytest
from dvc.dependency import ParamsDependency

from bater.core.registry import Registry
from bater.settings import Section
from tests.workflow.project import EVERYTHING, ROOT, TINY, Project, call

pytestmark = pytest.mark.workflow


def file_deps(stage):
    return [dep.def_path for dep in stage.deps if not isinstance(dep, ParamsDependency)]


def declared_params(stage):
    return [key for dep in stage.params for key in dep.params]


def within(name, declared, separator):
    return any(name == each or name.startswith(each + separator) for each in declared)


def watch(section, prefix, names):
    names[id(section)] = prefix
    for key, value in section:
        if isinstance(value, Section):
            watch(value, f"{prefix}{key}.", names)
    return names


def test_each_stage_needs_only_its_declared_files_params_and_code_and_writes_only_its_outs(
    tmp_path, monkeypatch
):
    project = Project.create(tmp_path / "project", TINY | EVERYTHING)
    settings = project.settings
    prefixes, read = watch(settings, "", {}), set()

    def recording(section, name):
        value = object.__getattribute__(section, name)
        if id(section) in prefixes and name in type(section).model_fields and not isinstance(value, Section):
            read.add(prefixes[id(section)] + name)
        return value

    def loading(registry, name, key, load=Registry.load):
        found = load(registry, name, key)
        folders = [package.replace(".", "/") for package in (registry.package, registry.also) if package]
        loaded.add(next(file for each in folders if (ROOT / (file := f"{each}/{name}.py")).is_file()))
        return found

    loaded, ever_loaded, undeclared = set(), set(), {}
    monkeypatch.setattr(Section, "__getattribute__", recording)
    monkeypatch.setattr(Registry, "load", loading)
    first, *others = project.stages()
    call(first, settings, project.root)
    assert first.always_changed
    for stage in others:
        alone = tmp_path / stage.name
        alone.mkdir()
        for dep in file_deps(stage):
            (alone / dep).parent.mkdir(parents=True, exist_ok=True)
            (alone / dep).symlink_to(project.root / dep)
        before = set(alone.rglob("*"))
        read.clear()
        loaded.clear()
        call(stage, settings, alone)

        (fingerprint,) = (dep for dep in file_deps(stage) if dep.startswith("data/fingerprints/"))
        script, *arguments = stage.cmd.removeprefix("python -m stages.").split()
        assert Path(fingerprint).name in (script, "-".join([script, *arguments])), stage.name
        undeclared[stage.name] = sorted(loaded - set((alone / fingerprint).read_text().split()))
        ever_loaded |= loaded
        written = [path.relative_to(alone) for path in set(alone.rglob("*")) - before if path.is_file()]
        outs = [out.def_path for out in stage.outs]
        if stage.name == "check":  # it reads every parameter, and renews the links
            written = [path for path in written if not path.is_relative_to("data/links")]
        else:
            declared = declared_params(stage)
            for entries in ("attack.extra", "defences.compare"):  # its own entry is enough
                if any(within(key, [entries], ".") for key in declared):
                    read.discard(entries)
            if script == "witness":  # its fingerprint holds the budget, so that a lower eps reruns nothing
                read.discard("attack.eps")
            undeclared[stage.name] += [key for key in read if not within(key, declared, ".")]
        undeclared[stage.name] += [path for path in written if not within(path.as_posix(), outs, "/")]
        for out in map(Path, outs):
            (project.root / out).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(alone / out, project.root / out)
    assert {name: found for name, found in undeclared.items() if found} == {}
    assert len({Path(name).parent for name in ever_loaded}) == 5
    assert project.metrics["detect"]["pgd"]["n_adversarial"] > 0
