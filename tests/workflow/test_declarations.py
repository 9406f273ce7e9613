"""dvc.yaml against what the stages really do. A dependency that it lacks serves stale results for ever."""

import shutil
from pathlib import Path

import pytest
from dvc.dependency import ParamsDependency

from bater.settings import Section
from tests.workflow.imports import import_closure
from tests.workflow.project import AUDIT, EVERYTHING, TINY, Project, call


def file_deps(stage):
    return [dep.def_path for dep in stage.deps if not isinstance(dep, ParamsDependency)]


def within(name, declared, separator):
    return any(name == each or name.startswith(each + separator) for each in declared)


def test_code_deps_are_the_real_imports(tmp_path):
    for stage in Project.create(tmp_path, EVERYTHING | AUDIT).stages():
        imported = import_closure(stage.cmd.split()[2])
        declared = [path for path in file_deps(stage) if path.startswith(("bater/", "stages/"))]
        assert [path for path in imported if not within(path, declared, "/")] == [], stage.name
        assert [dep for dep in declared if not any(within(path, [dep], "/") for path in imported)] == [], (
            stage.name
        )


def watch(section, prefix, names):
    names[id(section)] = prefix
    for key, value in section:
        if isinstance(value, Section):
            watch(value, f"{prefix}{key}.", names)
    return names


@pytest.mark.parametrize("changes", [EVERYTHING, AUDIT], ids=["everything", "audit"])
def test_each_stage_needs_only_its_declared_files_and_params_and_writes_only_its_outs(
    changes, tmp_path, monkeypatch
):
    project = Project.create(tmp_path / "project", TINY | changes)
    settings = project.settings
    prefixes, read = watch(settings, "", {}), set()

    def recording(section, name):
        value = object.__getattribute__(section, name)
        if id(section) in prefixes and name in type(section).model_fields and not isinstance(value, Section):
            read.add(prefixes[id(section)] + name)
        return value

    monkeypatch.setattr(Section, "__getattribute__", recording)
    for stage in project.stages():
        alone = tmp_path / stage.name
        alone.mkdir()
        for dep in file_deps(stage):
            (alone / dep).parent.mkdir(parents=True, exist_ok=True)
            (alone / dep).symlink_to(project.root / dep)
        before = set(alone.rglob("*"))
        read.clear()
        call(stage, settings, alone)

        written = [path.relative_to(alone) for path in set(alone.rglob("*")) - before if path.is_file()]
        outs = [out.def_path for out in stage.outs]
        if stage.name == "check":  # it reads every parameter, and makes the links
            outs.append("data/links")
        else:
            declared = [key for dep in stage.params for key in dep.params]
            for entries in ("attack.extra", "defences.compare"):  # its own entry is enough
                if any(within(key, [entries], ".") for key in declared):
                    read.discard(entries)
            assert [key for key in read if not within(key, declared, ".")] == [], stage.name
        assert [path for path in written if not within(path.as_posix(), outs, "/")] == [], stage.name
        for out in map(Path, outs):
            (project.root / out).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(alone / out, project.root / out)
    assert project.metrics["detect"]["pgd"]["n_adversarial"] > 0
