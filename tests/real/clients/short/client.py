"""Drives a client that openapi-python-client has generated with short names: client.py URL TOKEN"""

import sys

from workspace_api_client import AuthenticatedClient, models
from workspace_api_client.api.config_map import create_config_map, delete_config_map, list_config_maps
from workspace_api_client.api.count import get_count, replace_count
from workspace_api_client.api.gadget import create_gadget, delete_gadget, get_gadget, list_gadgets, patch_gadget

client = AuthenticatedClient(base_url=sys.argv[1], token=sys.argv[2])
NAME = "short-python"
metadata = models.ObjectMeta(name=NAME)

spec = models.GadgetSpec(colour=models.GadgetSpecColour.ON, maybe=None, port=80)
assert create_gadget.sync("default", client=client, body=models.Gadget(metadata=metadata, spec=spec)).metadata.uid
label = models.MergePatch.from_dict({"metadata": {"labels": {"by": NAME}}})
patch_gadget.sync("default", NAME, client=client, body=label)
read = get_gadget.sync("default", NAME, client=client)
assert (read.metadata.labels["by"], read.spec.port, read.kind) == (NAME, 80, "Gadget")
assert read in list_gadgets.sync("default", client=client).items
delete_gadget.sync("default", NAME, client=client)
assert get_gadget.sync("default", NAME, client=client).code == 404

data = models.ConfigMapData.from_dict({"k": "v"})
create_config_map.sync("default", client=client, body=models.ConfigMap(metadata=metadata, data=data))
(listed,) = list_config_maps.sync("default", client=client, field_selector=f"metadata.name={NAME}").items
assert listed.data["k"] == "v"
delete_config_map.sync("default", NAME, client=client)

count = get_count.sync("default", "newer", client=client)
count.spec.total += 1
replace_count.sync("default", "newer", client=client, body=count)
