"""A two-node Ray cluster whose worker node is killed under a running trial.

Run by test_ray.py in a network namespace that has only loopback, and refuses to run anywhere else.
Usage: python -m tests.measure.ray_cluster STANDIN_HOME COMMAND..., with ADDRESS in the command replaced.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.standin.rig import Rig

WORKER_MODULE = 1


def start_cluster():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # The dashboard process queries cloud metadata addresses, whatever the settings. So does TPU detection
    # once it finds a chip, which the count of 0 below rules out.
    Node.start_api_server = lambda *args, **kwargs: None
    cluster, nodes = Cluster(enable_token_auth=False), []
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    for module, options in enumerate([{"_system_config": quick_to_notice, "no_monitor": True}, {}]):
        os.environ["HABANA_VISIBLE_MODULES"] = str(module)
        nodes.append(cluster.add_node(resources={"HPU": 1, "TPU": 0}, include_dashboard=False, **options))
    del os.environ["HABANA_VISIBLE_MODULES"]
    return cluster, nodes[WORKER_MODULE]


def main(rig, command):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray is started only in a network namespace that has nothing but loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    cluster, worker = start_cluster()
    try:
        with subprocess.Popen([word.replace("ADDRESS", cluster.address) for word in command]) as study:
            while study.poll() is None:
                try:
                    study.wait(0.5)
                except subprocess.TimeoutExpired:
                    if worker and any(start.cards == [WORKER_MODULE] for start in rig.running()):
                        cluster.remove_node(worker, allow_graceful=False)
                        worker = None
        return study.returncode if worker is None else "The worker node never ran a trial."
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(Rig(Path(sys.argv[1])), sys.argv[2:]))
