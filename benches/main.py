"""Runs the benchmarks, and prints their tables as Markdown."""

import argparse
import os
import resource
import tempfile
from pathlib import Path

import baseline
import changes
import clusters
import commands
import counts
import documents
import fleets
import front_proxy
import limits
import merging
import million
import mirror_changes
import on_demand
import proxying
import scaling
import tenants
import validating
from harness import CORPUS, require_corpus

SECTIONS = {
    "documents": documents.warm,
    "cold": documents.cold,
    "proxy": proxying.requests,
    "shards": baseline.at_a_shards_address,
    "counts": counts.beside_nginx,
    "watches": proxying.watches,
    "limits": limits.all_at_once,
    "fleet": fleets.from_folders,
    "million-lists": million.from_lists,
    "million-mirror": million.mirrored,
    "mirror-changes": mirror_changes.at_two_sizes,
    "large": documents.large_workspace,
    "churn": changes.churn,
    "bundles": tenants.new_bundles,
    "stalled": tenants.stalled_readers,
    "neighbour": tenants.greedy_neighbour,
    "tenfold": scaling.tenfold,
    "on-demand": on_demand.fleet,
    "merging": merging.beside_the_proxy,
    "contexts": clusters.many_contexts,
    "validate": validating.beside_kubeconform,
}
if "KCP_BIN" in os.environ:
    SECTIONS["kubectl"] = commands.with_a_cold_cache
    SECTIONS["front-proxy"] = front_proxy.beside_front_proxy
if "SPECGATE_BASELINE" in os.environ:
    SECTIONS["baseline"] = baseline.beside_baseline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(names) - SECTIONS.keys():
        parser.error(f"unknown sections: {unknown}")
    try:
        require_corpus(CORPUS / "crds", CORPUS / "objects")
    except FileNotFoundError as error:
        parser.error(str(error))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    processor = Path("/proc/cpuinfo").read_text().split("model name")[-1].split(":")[1].splitlines()[0]
    print(f"{os.cpu_count()} cores of{processor}")
    for name in names:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder))


if __name__ == "__main__":
    main()
