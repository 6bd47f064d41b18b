"""`check`, `diff` and `validate` with the programs that CI has beside them: git, helm and kustomize."""

import json
import os
import re

import pytest

from harness import BINARY, CORPUS, PROJECT, run

AUTHOR = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
ENVIRONMENT = os.environ | AUTHOR | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"}


def shell(script, folder):
    return run("bash", "-c", script, cwd=folder, env=ENVIRONMENT, check=False)


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (PROJECT / "docs/ci.md").read_text(), re.DOTALL))


@pytest.fixture
def repository(tmp_path):
    """As the manual leaves it."""
    assert shell(blocks("sh"), tmp_path) == blocks("text")
    return tmp_path / "widgets"


def test_a_path_in_git_is_taken_from_the_current_folder(repository):
    for folder, path in [(".", "./crds/widgets.yaml"), ("crds", "."), ("samples", "../crds"), (".", "")]:
        assert "1 change: 1 breaking" in shell(f"specgate diff git:HEAD:{path} {path or '.'}", repository / folder)
    for side, cause in [
        ("git:nope:crds", "git does not know"),
        ("git:--help:crds", "git does not know"),
        ("git:main:nope", "there is no nope"),
    ]:
        assert re.search(f"{cause}.*\nstatus 2", shell(f"specgate diff {side} crds; echo status $?", repository))


def test_a_linked_folder_in_git_is_not_passed_over(repository):
    links = "ln -s ../samples crds/more && ln -s nowhere crds/README && git add . && git commit -qm links"
    said = shell(f"{links} && specgate diff git:HEAD:crds crds/widgets.yaml; echo status $?", repository)
    assert "crds/more:1: cannot be read: it is a link to a folder" in said and "README" not in said
    assert said.endswith("status 2\n")


def test_a_submodule_and_a_name_with_a_newline_are_read_from_git(repository):
    commit = "git add . && git commit -qm more"
    shell("git checkout -q . && mkdir ../vendor && cp crds/widgets.yaml ../vendor", repository)
    shell(f"git init && {commit}", repository.parent / "vendor")
    shell("git -c protocol.file.allow=always submodule add ../vendor all/vendor", repository)
    shell(f"mkdir odd && cp crds/widgets.yaml odd/$'a\\nb.yaml' && {commit}", repository)
    for folder in ["all", "all/vendor", "odd"]:
        edit = f"find {folder} -name '*.yaml' -exec sed -i 's/scope: .*/scope: Cluster/' {{}} +"
        said = shell(f"{edit} && specgate diff git:HEAD:{folder} {folder}; echo status $?", repository)
        assert "1 change: 1 breaking" in said and said.endswith("status 1\n"), said
    compare = "specgate diff git:HEAD:all all; echo status $?"
    for script in [f"GIT_DIR=$PWD/.git {compare}", f"git mv all/vendor all/moved && {compare}"]:
        said = shell(script, repository)
        assert "1 change: 1 breaking" in said and said.endswith("status 1\n"), said
    shell("git clone -q . ../clone", repository)
    said = shell("specgate diff git:HEAD:all crds; echo status $?", repository.parent / "clone")
    assert "all/vendor:1: cannot be read: it is a submodule" in said and said.endswith("status 2\n")


def test_what_helm_renders_is_judged_with_the_charts_own_crds(repository):
    shell("helm create chart && cp -r crds chart && cp samples/large.yaml chart/templates", repository)
    pipeline = "helm template chart --include-crds --set ingress.enabled=true,replicaCount=x | specgate validate -"
    *faults, summary = shell(pipeline, repository).splitlines()
    assert sorted(fault.split(": ")[2] for fault in faults) == ["spec.replicas", "spec.size"]
    assert summary.endswith(" valid, 2 invalid")


def test_a_patch_counts_once_kustomize_has_applied_it(repository):
    maximum = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/maximum"
    patch = {"target": {"name": "widgets.example.com"}, "patch": json.dumps([{"op": "remove", "path": maximum}])}
    kustomization = {"resources": ["crds/widgets.yaml", "samples/large.yaml"], "patches": [patch]}
    (repository / "kustomization.yaml").write_text(json.dumps(kustomization))
    assert shell("kustomize build | specgate validate -", repository) == "2 objects: 2 valid, 0 invalid\n"
    assert "safe: example.com/v1 Widget spec.size: maximum" in shell(
        "specgate diff crds <(kustomize build)", repository
    )


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("awsmachinepools", ["status.infrastructureMachineKind"]),
        ("rolloutmanagers", ["spec.namespaceScoped", "status.conditions"]),
    ],
)
def test_real_changes_are_safe_one_way_and_breaking_the_other(name, added):
    before, after = (CORPUS / f"evolution/{name}.{state}.yaml" for state in ("before", "after"))
    for sides, grade in [((before, after), "safe"), ((after, before), "breaking")]:
        report = json.loads(shell(f"specgate diff -o json {sides[0]} {sides[1]} 2>/dev/null", CORPUS))
        assert [(change["grade"], change["field"]) for change in report["changes"]] == [
            (grade, field) for field in added
        ]
