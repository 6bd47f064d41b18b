"""The chart's alerts, under promtool."""

import json
import re

import pytest

from chart import MONITORED, SIMPLEST, render
from harness import fetch, free_port, run, specgate
from samples import sample

JOB = {"namespace": "gate", "job": "gate/specgate"}
HEALTHY = {
    "specgate_ready{}": "1x60",
    'specgate_requests_total{route="proxy",code="200"}': "0+100x60",
    'specgate_requests_total{route="proxy",code="503"}': "0+2x60",
    'specgate_requests_total{route="health",code="503"}': "0+100x60",
    'specgate_request_duration_seconds_bucket{route="discovery",le="0.5"}': "0+100x60",
    'specgate_request_duration_seconds_bucket{route="discovery",le="2.5"}': "0+100x60",
    'specgate_request_duration_seconds_bucket{route="discovery",le="+Inf"}': "0+100x60",
    'specgate_request_duration_seconds_bucket{route="proxy",le="+Inf"}': "0+100x60",
    'specgate_source_staleness_seconds{feed="shard"}': "20x60",
    'specgate_cache_evictions_total{cache="fragments"}': "0+5x60",
    'specgate_cache_evictions_total{cache="derived"}': "0+500x60",
    'specgate_shard_up{shard="root"}': "1x60",
    "process_open_fds{}": "100x60",
    "process_max_fds{}": "1024x60",
}
TROUBLE = {
    "SpecgateDown": {"specgate_ready{}": "0x60"},
    "SpecgateFailsRequests": {'specgate_requests_total{route="proxy",code="503"}': "0+20x60"},
    "SpecgateSlowDocuments": {'specgate_request_duration_seconds_bucket{route="discovery",le="0.5"}': "0+90x60"},
    "SpecgateSourceStale": {'specgate_source_staleness_seconds{feed="shard"}': "0+60x60"},
    "SpecgateShardDown": {'specgate_shard_up{shard="second"}': "0x60"},
    "SpecgateCacheTooSmall": {'specgate_cache_evictions_total{cache="fragments"}': "0+500x60"},
    "SpecgateRunsOutOfFiles": {"process_open_fds{}": "1000x60"},
}


@pytest.fixture(scope="module")
def rules():
    return render(SIMPLEST | MONITORED)["PrometheusRule"]["spec"]


def case(series, alert=None):
    """That alert fires after an hour of these series, and no other."""
    job = "".join(f'{name}="{value}",' for name, value in JOB.items())
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    return {
        "interval": "1m",
        "input_series": [{"series": name.replace("{", "{" + job), "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "1h", "exp_samples": firing}
        ],
    }


def test_each_alert_fires_for_its_own_trouble_only(rules, tmp_path):
    assert {rule["alert"] for rule in rules["groups"][0]["rules"]} == TROUBLE.keys()
    cases = [case(HEALTHY), case({}, "SpecgateDown"), *(case(HEALTHY | bad, alert) for alert, bad in TROUBLE.items())]
    abandoned = {'specgate_requests_total{route="proxy",code="499"}': "0+20x60"}
    cases.append(case(HEALTHY | abandoned, "SpecgateFailsRequests"))
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (tmp_path / "tests.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": cases}))
    assert "SUCCESS" in run("promtool", "test", "rules", "tests.json", cwd=tmp_path)


def test_the_alerts_name_series_that_specgate_has(rules, tmp_path):
    shard = sample("core.kcp.io/v1alpha1", "Shard", "root", baseURL=f"http://127.0.0.1:{free_port()}")
    (tmp_path / "shard.json").write_text(json.dumps(shard))
    with specgate("--manifests", tmp_path, "--public-url=https://api.example.com") as server:
        fetch(f"{server.url}/apis")
        served = set(re.findall(r"^\w+", fetch(f"{server.admin}/metrics").body.decode(), re.MULTILINE))
    expressions = " ".join(rule["expr"] for rule in rules["groups"][0]["rules"])
    assert set(re.findall(r"(?:specgate|process)_\w+", expressions)) <= served
