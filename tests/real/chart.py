"""Renders the Helm chart, and stands in for the kubelet."""

import json

import yaml

from harness import PROJECT, run

CHART = PROJECT / "config/chart"
LEAST = {"image": {"repository": "registry.example.com/specgate"}, "tls": {"secretName": "tls"}}
SIMPLEST = {"source": {"mode": "clusters"}}
MONITORED = {
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "alerts": {"enabled": True},
    "networkPolicy": {"adminFrom": [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]},
}


def helm(*arguments, values, check=True):
    return run(
        "helm", *arguments, CHART, "--namespace=gate", "--values=-", input=json.dumps(LEAST | values), check=check
    )


def render(values):
    """By kind."""
    return {each["kind"]: each for each in yaml.safe_load_all(helm("template", "specgate", values=values)) if each}


def mount(objects, secrets, root):
    """Lays the pod's volumes out below `root`, and returns its arguments after `serve`."""
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for point in container["volumeMounts"]:
        secret = volumes[point["name"]].get("secret")
        files = secrets[secret["secretName"]] if secret else objects["ConfigMap"]["data"]
        if secret and "items" in secret:
            files = {item["path"]: files[item["key"]] for item in secret["items"]}
        (folder := root / point["mountPath"].lstrip("/")).mkdir(parents=True)
        for name, text in files.items():
            (folder / name).write_text(text)
    return [f"{root}{word}" if word.startswith("/") else word for word in container["args"][1:]]
