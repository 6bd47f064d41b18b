"""Plays a recording of a real kcp back: one server for each that was recorded, before and after its change."""

import contextlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness import CORPUS, require_corpus


class Replay(contextlib.ExitStack):
    def __init__(self, release):
        super().__init__()
        self.folder = CORPUS / "kcp/recorded" / release
        require_corpus(self.folder)
        names = json.loads((self.folder / "names.json").read_text())
        self.clusters, self.recorded_front = names["clusters"], names["front"]
        self.rows = [json.loads(line) for line in (self.folder / "exchanges.jsonl").read_text().splitlines()]
        self.changed, self.closed = threading.Event(), threading.Event()
        # What was asked for, and (status, headers, body) to answer before the recording, by a part of the path.
        self.asked, self.faults = [], []
        # Events for the watch on a slice, whose endpoints did not change while it was recorded.
        self.slice_events = queue.Queue()
        self.urls = {origin: self.listen(origin) for origin in {names["front"], *names["shards"].values()}}
        self.front, self.root_shard = self.urls[names["front"]], self.urls[names["shards"]["root"]]
        self.callback(self.closed.set)

    def listen(self, origin):
        replay = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                with contextlib.suppress(ConnectionError):
                    replay.answer(self, origin)

            def log_message(self, *_):
                pass

        ThreadingHTTPServer.request_queue_size = 128
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def find(self, origin, path, user, phases):
        # Root's documents were recorded at the front-proxy, which only passes them on from the shard.
        origins = [origin, self.recorded_front] if path.startswith("/clusters/root/") else [origin]
        for phase in phases:
            for row in self.rows:
                if (row["phase"], row["user"]) == (phase, user) and row["url"].split("?")[0] in [
                    o + path for o in origins
                ]:
                    return row
        return None

    def body(self, row):
        body = (self.folder / row["body"]).read_bytes()
        for recorded, own in self.urls.items():
            body = body.replace(recorded.encode(), own.encode())
        return body

    def answer(self, request, origin):
        url, user = (
            urlsplit(request.path),
            request.headers.get("Authorization", "")[len("Bearer ") : -len("-token")] or None,
        )
        self.asked.append(request.path)
        if "watch" in parse_qs(url.query):
            return self.watch(request, self.find(origin, url.path, user, ["change"]), parse_qs(url.query))
        fault = next((fault for fault in self.faults if fault[0] in request.path), None)
        if fault:
            self.faults.remove(fault)
        status, headers, body = fault[1:] if fault else self.recorded(origin, url, user)
        if status == 200 and headers.get("etag") and request.headers["If-None-Match"] == headers["etag"]:
            status, body = 304, b""
        request.send_response(status)
        for name in {"content-type", "etag", "location"} & headers.keys():
            request.send_header(name, headers[name])
        request.send_header("content-length", len(body))
        request.end_headers()
        request.wfile.write(body)

    def recorded(self, origin, url, user):
        phases = ["after", "before"] if self.changed.is_set() else ["before"]
        name = parse_qs(url.query).get("fieldSelector", ["="])[0].split("=")[1]
        if row := self.find(origin, f"{url.path}/{name}" if name else url.path, user, phases):
            if not name:
                return row["status"], row["headers"], self.body(row)
            # The provider's objects were recorded one by one, so a list by name is made of one.
            items = [json.loads(self.body(row))] if row["status"] == 200 else []
            return 200, {}, json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}).encode()
        # A refusal in a workspace was recorded for /api, and holds for every path in it.
        refusal = self.find(origin, "/".join(url.path.split("/")[:3]) + "/api", user, ["before"])
        if refusal and refusal["status"] != 200:
            return refusal["status"], refusal["headers"], self.body(refusal)
        return 404, {}, b"not recorded"

    def watch(self, request, row, query):
        request.send_response(200)
        request.send_header("connection", "close")
        request.end_headers()
        if row and parse_qs(urlsplit(row["url"]).query)["resourceVersion"] == query["resourceVersion"]:
            self.changed.wait()
            request.wfile.write(self.body(row))
        while "endpointslices?" in request.path and "fieldSelector" in query and not self.closed.is_set():
            with contextlib.suppress(queue.Empty):
                request.wfile.write(json.dumps(self.slice_events.get(timeout=0.1)).encode() + b"\n")
        self.closed.wait()
