"""Valid objects of the corpus's kinds."""


def sample(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def gadget(name, **spec):
    return sample("shapes.example.com/v1", "Gadget", name, **{"colour": "red", "maybe": {}, **spec})


def machine(name):
    return sample("infrastructure.cluster.x-k8s.io/v1beta2", "AWSMachine", name, instanceType="t3.small")


def rollout_manager(name):
    return sample("argoproj.io/v1alpha1", "RolloutManager", name, version="v1")


def crd(kind, schema, group="probe.example.com", **more):
    plural = f"{kind.lower()}s"
    versions = [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}]
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    return sample("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", **spec, **more)


def with_field(name, schema=None):
    return {"type": "object", "properties": {name: {"type": "string"} if schema is None else schema}}


CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GADGETS = "/apis/shapes.example.com/v1/namespaces/default/gadgets"
