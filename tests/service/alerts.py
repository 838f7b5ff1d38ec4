#!/usr/bin/env python3
"""Has a real Prometheus scrape the example service, fire an alert, and answer the dashboard."""

import http.client
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from service import MIB, build, print_verdicts, running

SHIPPED = Path(__file__).resolve().parents[2] / "integrations/prometheus"
GREEDY, MODEST = 'initech "west"', "acme"
PATIENCE_SECONDS = 120
# What Grafana puts in for the dashboard's variables.
VARIABLES = {"$instance": ".*", "$kind": "host", "$__rate_interval": "1m"}


@contextmanager
def prometheus(target_port: int) -> Iterator[int]:
    program = shutil.which("prometheus") or sys.exit("prometheus is not on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    job = {"job_name": "service", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(SHIPPED / "alerts.yml")],
        "scrape_configs": [job],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yml").write_text(json.dumps(config))
        flags = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}/data"]
        command = [program, *flags, f"--web.listen-address=127.0.0.1:{port}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield port
            finally:
                process.kill()


def ask(port: int, path: str, **parameters: str) -> dict[str, Any]:
    """The data of an answer, which is empty until Prometheus is up."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
        return dict(json.load(connection.getresponse()).get("data", {}))
    except (OSError, ValueError):
        return {}
    finally:
        connection.close()


def dashboard_queries() -> Iterator[str]:
    for panel in json.loads((SHIPPED / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"]
            for variable, value in VARIABLES.items():
                query = query.replace(variable, value)
            yield query


def main() -> int:
    with running(build("glibc"), [GREEDY, MODEST], {}) as service, prometheus(service.port) as port:
        firing: list[dict[str, Any]] = []
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not firing and time.monotonic() < deadline:
            service.call("POST", f"/hold?bytes={100 * MIB}&millis=10", GREEDY)
            service.call("POST", f"/hold?bytes={MIB}&millis=200", MODEST)
            firing = [it for it in ask(port, "alerts").get("alerts", []) if it["state"] == "firing"]
        summaries = [alert["annotations"]["summary"] for alert in firing]
        verdicts = [(len(summaries) == 1 and GREEDY in summaries[0], f"firing: {summaries}")]
        for query in dashboard_queries():
            series = len(ask(port, "query", query=query).get("result", []))
            verdicts.append((series > 0, f"{series} series for {query}"))
    return 0 if print_verdicts(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
