"""Opens a file in yaml-language-server, as an editor does."""

import json
import subprocess

from harness import process


def diagnostics(schema_url, text):
    """The numbers of the lines that it marks."""
    # It must not look for schemas on the internet.
    offline = {"schemaStore": {"enable": False}, "kubernetesCRDStore": {"enable": False}}
    settings = {"yaml": {"validate": True, "schemas": {schema_url: "*.yaml"}, **offline}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with process("timeout", "120", "yaml-language-server", "--stdio", encoding="latin-1", **pipes) as server:

        def send(**message):
            body = json.dumps({"jsonrpc": "2.0", **message})
            server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}")
            server.stdin.flush()

        def receive():
            length = int(server.stdout.readline().split(":")[1])
            server.stdout.readline()
            return json.loads(server.stdout.read(length))

        def await_message(is_wanted):
            while not is_wanted(message := receive()):
                if message.get("method") == "workspace/configuration":
                    send(
                        id=message["id"], result=[settings.get(item["section"]) for item in message["params"]["items"]]
                    )
                elif "method" in message and "id" in message:
                    send(id=message["id"], result=None)
            return message

        send(
            id=0, method="initialize", params={"rootUri": None, "capabilities": {"workspace": {"configuration": True}}}
        )
        await_message(lambda message: "result" in message)
        send(method="initialized", params={})
        file = {"uri": "file:///app.yaml", "languageId": "yaml", "version": 1, "text": text}
        send(method="textDocument/didOpen", params={"textDocument": file})
        published = await_message(lambda message: message.get("method") == "textDocument/publishDiagnostics")
        server.stdin.close()
        return sorted(each["range"]["start"]["line"] for each in published["params"]["diagnostics"])
