"""Valid objects of the corpus's kinds."""

from typing import Any


def sample(api_version: str, kind: str, name: str, **spec: object) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def gadget(name: str, **spec: object) -> dict[str, Any]:
    return sample("shapes.example.com/v1", "Gadget", name, **{"colour": "red", "maybe": {}, **spec})


def machine(name: str) -> dict[str, Any]:
    return sample("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachine", name, instanceType="t3.small")


def rollout_manager(name: str) -> dict[str, Any]:
    return sample("argoproj.io/v1alpha1", "RolloutManager", name, version="v1")


def crd(kind: str, schema: object, group: str = "probe.example.com", **more: object) -> dict[str, Any]:
    plural = f"{kind.lower()}s"
    versions = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    return sample("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", **spec, **more)


def with_field(name: str, schema: object = None) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string"} if schema is None else schema}}


CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GADGETS = "/apis/shapes.example.com/v1/namespaces/default/gadgets"
