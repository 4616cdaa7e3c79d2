"""No Docker engine or cluster runs these files here: they are checked as far as reading allows."""

import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from physiostream.cli.main import main

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
CUDA = yaml.safe_load((DEPLOY / "compose.cuda.yaml").read_text())["services"]
RESOURCES = [
    resource
    for name in yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
]
PODS = [r["spec"]["template"]["spec"] for r in RESOURCES if r["kind"] == "Deployment"]
COMMANDS = [
    *(
        service["command"]
        for service in (*COMPOSE.values(), *CUDA.values())
        if "command" in service
    ),
    *(pod["containers"][0]["args"] for pod in PODS),
]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_containers_run_commands_that_exist(words, monkeypatch):
    ran = []
    monkeypatch.setattr(f"physiostream.cli.{words[0]}.run", ran.append)
    assert main(words) == 0
    assert len(ran) == 1


def test_kubernetes_resources_fit_their_schemas():
    built_in = [resource for resource in RESOURCES if resource["kind"] != "ScaledObject"]
    assert len(built_in) == 6
    for resource in built_in:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_workers_scale_on_a_gauge_that_they_export():
    (scaled,) = (resource for resource in RESOURCES if resource["kind"] == "ScaledObject")
    query = scaled["spec"]["triggers"][0]["metadata"]["query"]
    gauge = query.removeprefix("sum(physiostream_").removesuffix(")")
    assert any(f'{gauge}"' in path.read_text() for path in ROOT.glob("stream/worker/*.py"))


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in COMPOSE.values() for port in service.get("ports", ())]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert "ports" not in COMPOSE["worker"], "a published port would stop workers from scaling"


def test_image_and_pods_run_as_the_same_plain_user():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    assert [line for line in lines if line.startswith("USER")] == ["USER 10001:10001"]
    assert {pod["securityContext"]["runAsUser"] for pod in PODS} == {10001}


def test_build_context_holds_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {name.split(".")[1] for name in project["tool"]["setuptools"]["packages"]}
    assert {f"!{name}" for name in folders} <= {*(ROOT / ".dockerignore").read_text().split()}


def test_dockerfile_passes_hadolint():
    hadolint = Path(sys.executable).with_name("hadolint")
    done = subprocess.run([hadolint, DEPLOY / "Dockerfile"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
