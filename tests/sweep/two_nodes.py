"""Runs a sweep on a Ray cluster of two nodes, on loopback, and kills the node that is training. Prints JSON.

Then it records games there.
"""

import json
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

import undercroft
from undercroft.sweep.pools import RayPool

SMALL = {"object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}


def addresses():
    found = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found |= {
                end.ip.removeprefix("::ffff:")
                for c in process.net_connections()
                for end in (c.laddr, c.raddr)
                if end
            }
    return sorted(found)


def main(spec, out):
    # That process asks cloud metadata services where it is, even with the dashboard and usage statistics off.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *arguments, **keywords: None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short, for the sockets in it
        os.environ["RAY_TMPDIR"] = folder
        settings = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 500,
            "enable_metrics_collection": False,
        }
        head = {"num_cpus": 0, "include_dashboard": False, "_system_config": settings}
        cluster = Cluster(initialize_head=True, head_node_args=SMALL | head)
        try:
            doomed = cluster.add_node(num_cpus=1, **SMALL)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            RayPool(cluster.address, 1, 0).close()
            assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler
            ray.init(cluster.address, log_to_driver=False, _node_ip_address="127.0.0.1")
            with ThreadPoolExecutor() as threads:
                sweep = threads.submit(undercroft.run_sweep, spec, out, ray=cluster.address)
                while not (any(Path(out).glob("runs/*/*/checkpoints/0*")) or sweep.done()):
                    time.sleep(0.01)
                family = psutil.Process(doomed.all_processes["raylet"][0].process.pid).children(
                    recursive=True
                )
                seen = addresses()
                cluster.remove_node(doomed, allow_graceful=False)
                cluster.add_node(num_cpus=1, **SMALL)
                result = sweep.result()
            for name in ("games.store", "games.tape"):
                undercroft.record(
                    "demonstrator", Path(out, name), game="toy", episodes=3, ray=cluster.address
                )
            strays = [
                p.cmdline() for p in psutil.wait_procs(family, 5)[1] if p.status() != psutil.STATUS_ZOMBIE
            ]
        finally:
            ray.shutdown()
            cluster.shutdown()
    print(json.dumps({"sweep": result, "addresses": seen, "strays": strays}))


if __name__ == "__main__":
    main(*sys.argv[1:])
