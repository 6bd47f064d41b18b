"""Many contexts with equal APIs. All lead to one real kube-apiserver, each by connections of its own."""

import json
import time
from pathlib import Path

from harness import CORPUS, Kube, fetch, resident_mib, specgate
from load import cpu_seconds, row, table

IDLE_SECONDS = 20


def many_contexts(folder: Path) -> None:
    table("CRDs", "Contexts", "Start, s", "MiB", "Peak MiB", "MiB / one context's", "Cores in use when idle")
    with Kube(folder / "kube") as kube:
        measure_contexts(kube, folder, "none")
        kube.install(CORPUS / "crds")
        measure_contexts(kube, folder, "the corpus's")


def measure_contexts(kube: Kube, folder: Path, crds: str) -> None:
    sizes = []
    for count in (1, 50):
        names = [f"c{number}" for number in range(count)]
        cluster = {"server": kube.url, "certificate-authority": str(kube.ca)}
        config = {
            "clusters": [{"name": name, "cluster": cluster} for name in names],
            "users": [{"name": "it", "user": {"token": "admin"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": "it"}} for name in names],
        }
        (folder / "contexts").write_text(json.dumps(config))
        started = time.monotonic()
        with specgate("--kubeconfig", folder / "contexts", "--all-contexts") as server:
            while server.metric("workspaces") < count:
                time.sleep(0.1)
            start = time.monotonic() - started
            for name in names:
                fetch(f"{server.url}/clusters/root:{name}/openapi/v2", "admin", Accept_Encoding="gzip").json()
            cpu = cpu_seconds([server.child.pid])
            time.sleep(IDLE_SECONDS)
            cores = (cpu_seconds([server.child.pid]) - cpu) / IDLE_SECONDS
            sizes.append(resident_mib(server.child.pid))
            peak = resident_mib(server.child.pid, "VmHWM")
            row(
                crds,
                count,
                f"{start:.1f}",
                f"{sizes[-1]:.0f}",
                f"{peak:.0f}",
                f"{sizes[-1] / sizes[0]:.2f}",
                f"{cores:.3f}",
            )
