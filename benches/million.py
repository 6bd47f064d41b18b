"""A million workspaces with six bindings each, from List files and from a scripted kcp."""

import itertools
import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fleet import make_fleet
from fleets import HEADINGS, sweep
from harness import CORPUS, Specgate, free_port, nginx, specgate, write_kubeconfig
from load import row, table, tls_flags
from manifests import export_entry

MILLION = 1_000_000
WATCHED = ("workspaces", "logicalclusters", "apibindings")


def drawn(exports: int, workspaces: int = MILLION) -> Iterator[tuple[int, list[int]]]:
    draw = random.Random(1)
    return ((number, draw.sample(range(exports), 6)) for number in range(workspaces))


def write_pages(items: Iterable[str], size: int, write: Callable[[int, str, bool], object]) -> None:
    """Calls `write` with each page's number, its items, and whether more follow."""
    iterator = iter(items)
    page = list(itertools.islice(iterator, size))
    for number in itertools.count():
        following = list(itertools.islice(iterator, size))
        write(number, ",".join(page), bool(following))
        if not (page := following):
            return


def binding(export: int, annotation: str, status: str = "") -> str:
    """Formatted by hand, as six million calls of json.dumps would take minutes."""
    name = f'"name":"export-{export}"'
    head = (
        f'"apiVersion":"apis.kcp.io/v1alpha2","kind":"APIBinding","metadata":{{{name},"annotations":{{{annotation}}}}}'
    )
    return f'{{{head},"spec":{{"reference":{{"export":{{"path":"root:providers",{name}}}}}}}{status}}}'


def providers(folder: Path) -> list[Any]:
    make_fleet(folder, CORPUS / "crds", workspaces=0)
    files = sorted((folder / "providers").iterdir(), key=lambda file: int(file.stem.split("-")[1]))
    return [json.loads(file.read_text())["items"] for file in files]


def from_lists(folder: Path) -> None:
    def write(number: int, page: str, _: bool) -> None:
        (fleet / f"list-{number}.json").write_text(f'{{"apiVersion":"v1","kind":"List","items":[{page}]}}')

    bindings = drawn(len(providers(fleet := folder / "fleet")))
    items = (
        binding(export, f'"kcp.io/path":"root:tenants:w{number}"') for number, bound in bindings for export in bound
    )
    write_pages(items, 60_000, write)
    started = time.monotonic()
    with specgate("--manifests", fleet, *tls_flags(folder)) as server:
        table(*HEADINGS)
        row(*sweep(server, MILLION, "List files", time.monotonic() - started))


def mirrored(folder: Path) -> None:
    port = free_port()
    config = write_kubeconfig(folder, f"http://127.0.0.1:{port}")
    with specgate() as stock, nginx(port, script_kcp(folder / "kcp", port, stock, providers(folder / "fleet"))):
        started = time.monotonic()
        with specgate("--kubeconfig", config, "--auth=none", *tls_flags(folder)) as server:
            table(*HEADINGS)
            row(*sweep(server, MILLION, "a scripted kcp", time.monotonic() - started))


def item(name: str, cluster: str, path: str = "", **body: object) -> str:
    return json.dumps(
        {"metadata": {"name": name, "annotations": {"kcp.io/cluster": cluster, "kcp.io/path": path}}, **body}
    )


def tenant_workspace(number: int) -> str:
    return item(f"w{number}", "tenants000000000", spec={"cluster": f"{number:016x}"})


def tenant_cluster(number: int) -> str:
    return item("cluster", f"{number:016x}", f"root:tenants:w{number}")


def tenant_binding(number: int, export: int, status: str) -> str:
    return binding(export, f'"kcp.io/cluster":"{number:016x}"', status)


def schemas_in(members: list[Any]) -> list[Any]:
    return [member for member in members if member["kind"] == "APIResourceSchema"]


def binding_status(members: list[Any]) -> str:
    bound = [
        {
            "group": s["spec"]["group"],
            "resource": s["spec"]["names"]["plural"],
            "schema": dict.fromkeys(["name", "UID"], s["metadata"]["name"]),
        }
        for s in schemas_in(members)
    ]
    return f',"status":{json.dumps({"apiExportClusterName": "providers", "boundResources": bound})}'


def provider_objects(exports: list[Any], shard_url: str) -> dict[str, list[str]]:
    """By resource, the workspace root:providers and what it contains."""
    objects = defaultdict[str, list[str]](list)
    objects["workspaces"].append(item("providers", "root", spec={"cluster": "providers"}))
    objects["logicalclusters"].append(item("cluster", "providers", "root:providers"))
    for number, members in enumerate(exports):
        name, schemas = f"export-{number}", schemas_in(members)
        objects["apiresourceschemas"] += (item(s["metadata"]["name"], "providers", spec=s["spec"]) for s in schemas)
        objects["apiexports"].append(item(name, "providers", spec={"resources": list(map(export_entry, schemas))}))
        spec = {"export": {"path": "root:providers", "name": name}}
        status = {"endpoints": [{"url": f"{shard_url}/services/apiexport/providers/{name}"}]}
        objects["apiexportendpointslices"].append(item(name, "providers", spec=spec, status=status))
    return objects


def script_kcp(
    folder: Path, port: int, stock: Specgate, exports: list[Any], workspaces: int = MILLION, events_port: int = 0
) -> str:
    """Writes one shard's lists as pages, and returns the nginx configuration that serves them, with silent watches.

    With `events_port`, the watches of WATCHED go there, and the provider's objects are listed too, and an export's
    endpoint answers with the request's path.
    """
    folder.mkdir()

    def publish(plural: str, items: Iterable[str]) -> None:
        def write(number: int, page: str, more: bool) -> None:
            metadata = json.dumps({"resourceVersion": "1", "continue": str(number + 1) if more else ""})
            (folder / f"{plural}{number or ''}").write_text(
                f'{{"kind":"ShardList","metadata":{metadata},"items":[{page}]}}'
            )

        write_pages(items, 1000, write)

    crds, statuses = [], list(map(binding_status, exports))
    for members in exports:
        for schema in schemas_in(members):
            spec = schema["spec"] | {
                "versions": [v | {"schema": {"openAPIV3Schema": v["schema"]}} for v in schema["spec"]["versions"]]
            }
            crds.append(
                item(
                    schema["metadata"]["name"],
                    "system:bound-crds",
                    spec=spec,
                    status={"conditions": [{"type": "Established", "status": "True"}]},
                )
            )
    publish("customresourcedefinitions", crds)
    tenants = drawn(len(exports), workspaces)
    publish("apibindings", (tenant_binding(n, export, statuses[export]) for n, bound in tenants for export in bound))
    url = f"http://127.0.0.1:{port}"
    provider = provider_objects(exports, url) if events_port else defaultdict(list)
    publish("logicalclusters", itertools.chain(provider["logicalclusters"], map(tenant_cluster, range(workspaces))))
    parents = [item("tenants", "root", spec={"cluster": "tenants000000000"}), *provider["workspaces"]]
    publish("workspaces", itertools.chain(parents, map(tenant_workspace, range(workspaces))))
    publish("shards", [item("root", "root", spec={"baseURL": url})])
    for plural in ("apiresourceschemas", "apiexports", "apiexportendpointslices"):
        publish(plural, provider[plural])
    (folder / "silence").write_text("\n" * 1_000_000)
    events = f"""if ($arg_watch) {{ rewrite /({"|".join(WATCHED)})(:0)?$ /events/$1 last; }}
        proxy_buffering off; proxy_read_timeout 1h;
        location /events/ {{ proxy_pass http://127.0.0.1:{events_port}; }}
        location /services/ {{ return 200 $uri; }}"""
    return f"""server {{ listen 127.0.0.1:{port}; root {folder}; {events if events_port else ""}
        if ($arg_watch) {{ rewrite ^ /silence last; }}
        location = /silence {{ limit_rate_after 1k; limit_rate 1; }}
        location ~ /apiexports/tenancy.kcp.io$ {{ return 200 '{{"status":{{"identityHash":"0"}}}}'; }}
        location ~ ^/clusters/(\\*/.*|root/.*(?=/shards))/(?<plural>[a-z]+)(:0)?$ {{
            try_files /$plural$arg_continue =404;
        }}
        location / {{ proxy_pass {stock.url}; }}
    }}"""
