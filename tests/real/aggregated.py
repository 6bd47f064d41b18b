"""A small aggregated API server, for a real kube-apiserver to put behind an APIService."""

import hashlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import GVK, Kube, fetch

APISERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"


def resource(kind: str, verbs: list[str]) -> dict[str, Any]:
    name = kind.lower()
    return {"name": f"{name}s", "singularName": name, "namespaced": False, "kind": kind, "verbs": verbs}


class Aggregated(ThreadingHTTPServer):
    """Serves `<group>/v1`. With OpenAPI, it publishes `apis` and `version` too, as servers built on Kubernetes do."""

    def __init__(self, group: str, resources: list[dict[str, Any]], has_openapi: bool, tls: tuple[Path, Path]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.group = group
        self.root = f"/apis/{group}/v1"
        self.resources = resources
        self.has_openapi = has_openapi
        self.is_up = True
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A server that is down breaks its connections off on purpose."""

    def register(self, kube: Kube, priority: int) -> None:
        name = self.group.replace(".", "-")
        service = {"metadata": {"name": name}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
        fetch(f"{kube.url}/api/v1/namespaces/default/services", "admin", "POST", service).json()
        spec = {
            "group": self.group,
            "version": "v1",
            "groupPriorityMinimum": priority,
            "versionPriority": 15,
            "insecureSkipTLSVerify": True,
            "service": {"namespace": "default", "name": name, "port": self.server_port},
        }
        fetch(kube.url + APISERVICES, "admin", "POST", {"metadata": {"name": f"v1.{self.group}"}, "spec": spec}).json()

    def documents(self) -> dict[str, object]:
        listing = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": f"{self.group}/v1"}
        documents: dict[str, object] = {self.root: listing | {"resources": self.resources}}
        documents |= {f"{self.root}/{entry['name']}": {"items": []} for entry in self.resources}
        if not self.has_openapi:
            return documents
        head = {"openapi": "3.0.0", "info": {"title": self.group, "version": "1"}}
        operation = {"get": {"responses": {"200": {"description": "OK"}}}}
        schemas = {
            f"{self.group}.{entry['kind']}": {
                "type": "object",
                GVK: [{"group": self.group, "version": "v1", "kind": entry["kind"]}],
            }
            for entry in self.resources
        }
        paths = {f"{self.root}/{entry['name']}": operation for entry in self.resources}
        published = {key: head | {"paths": {f"/{key}/": operation}} for key in ("apis", "version")}
        published[self.root[1:]] = head | {"paths": paths, "components": {"schemas": schemas}}
        links = {
            key: {"serverRelativeURL": f"/openapi/v3/{key}?hash={digest(body)}"} for key, body in published.items()
        }
        documents["/openapi/v3"] = {"paths": links}
        return documents | {f"/openapi/v3/{key}": body for key, body in published.items()}


def digest(body: object) -> str:
    return hashlib.sha512(json.dumps(body).encode()).hexdigest().upper()


class Handler(BaseHTTPRequestHandler):
    server: Aggregated

    def do_GET(self) -> None:
        document = self.server.documents().get(self.path.split("?")[0])
        if not self.server.is_up:
            return
        body = json.dumps(document).encode()
        self.send_response(200 if document else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
