"""Drives a client that openapi-python-client has generated: client.py URL TOKEN"""

import importlib
import sys
from pathlib import Path

from workspace_api_client import AuthenticatedClient, api, models

client = AuthenticatedClient(base_url=sys.argv[1], token=sys.argv[2])


def exercise(tag, kind, model, api_version, spec):
    def call(verb, *arguments, **options):
        (file,) = Path(api.__path__[0], tag).glob(f"{verb}_*[0-9]_namespaced_{kind[1]}.py")
        module = importlib.import_module(f"{api.__name__}.{tag}.{file.stem}")
        return module.sync("default", *arguments, client=client, **options)

    manifest = {"apiVersion": api_version, "kind": kind[0], "metadata": {"name": "python"}, "spec": spec}
    assert call("create", body=model.from_dict(manifest)).metadata.uid
    assert "python" in [item.metadata.name for item in call("list").items]
    assert call("patch", "python", body=models.MergePatch.from_dict({"metadata": {"labels": {"by": "python"}}}))
    replaced = call("replace", "python", body=call("read", "python")).to_dict()
    assert replaced["metadata"]["labels"] == {"by": "python"}
    assert all(replaced["spec"][field] == value for field, value in spec.items()), replaced
    call("delete", "python")
    assert call("read", "python").code == 404


exercise(
    "infrastructure_cluster_xk8_s_io_v_1_beta_2",
    ("AWSMachine", "aws_machine"),
    models.InfrastructureClusterAWSMachineV1Beta2,
    "infrastructure.cluster.x-k8s.io/v1beta2",
    {"instanceType": "t3.small", "capacityReservationPreference": "Open"},
)
exercise(
    "argoproj_io_v_1_alpha_1",
    ("RolloutManager", "rollout_manager"),
    models.ArgoprojRolloutManagerV1Alpha1,
    "argoproj.io/v1alpha1",
    {"version": "v1"},
)
exercise(
    "shapes_example_com_v_1",
    ("Gadget", "gadget"),
    models.ShapesExampleComGadgetV1,
    "shapes.example.com/v1",
    {"colour": "on", "maybe": None, "port": 80, "open": {"known": "a", "more": {"b": 1}}, "anything": [1, {"c": "d"}]},
)
