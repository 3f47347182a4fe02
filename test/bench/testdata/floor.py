"""Times Ceph alone: three monitors, one manager and three OSDs on files, on loopback, with Keelson's timers.
Nothing waits for anything that it does not need. Prints the seconds as JSON, and leaves the daemons to end with the pod."""

import json
import os
import socket
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import rados
import rbd

MONITORS = {name: 3300 + i for i, name in enumerate("abc")}
OSDS = [str(uuid.uuid4()) for _ in range(3)]
FSID = str(uuid.uuid4())
KEYS = {
    "mon.": {"mon": "*"},
    "client.admin": {"mon": "*", "mgr": "*", "osd": "*"},
    "mgr.a": {"mon": "profile mgr", "osd": "*", "mds": "*"},
    **{f"osd.{i}": {"mon": "profile osd", "mgr": "profile osd", "osd": "*"} for i in range(len(OSDS))},
}


def run(line, wait=True):
    process = subprocess.Popen(line.split(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/")
    if wait and process.wait():
        raise RuntimeError(line)


def timed(work, count):
    began = time.monotonic()
    with ThreadPoolExecutor(min(count, 16)) as workers:
        list(workers.map(work, range(count)))
    return time.monotonic() - began


def ask(prefix, **arguments):
    code, out, why = ceph.mon_command(json.dumps({"prefix": prefix, "format": "json", **arguments}), b"")
    if code:
        raise RuntimeError(f"{prefix}: {why}")
    return out


def start_monitor(name):
    run(f"ceph-mon -i {name} --mkfs --monmap /tmp/monmap --keyring /etc/ceph/keyring")
    run(f"ceph-mon -i {name} -f", wait=False)


def start_osd(number):
    folder = f"/var/lib/ceph/osd/ceph-{number}"
    os.makedirs(folder)
    with open(folder + "/block", "w") as block:
        block.truncate(10 << 30)
    run(f"ceph-osd -i {number} --mkfs --no-mon-config --osd-uuid {OSDS[number]}")
    connected.wait()
    ask("osd new", id=number, uuid=OSDS[number])
    run(f"ceph-osd -i {number} -f --set-keepcaps=false --crush-location=host=node{number};root=default", wait=False)


def make_pool(name):
    ask("osd pool create", pool=name, size=3, pg_num=8, pgp_num=8)
    ask("osd pool application enable", pool=name, app="rbd")
    with ceph.open_ioctx(name) as pool:
        rbd.RBD().pool_init(pool, False)


began = time.monotonic()
with open("/etc/ceph/ceph.conf", "w") as conf:
    hosts = ",".join(f"[v2:127.0.0.1:{port}]" for port in MONITORS.values())
    conf.write(f"[global]\nfsid = {FSID}\nmon_host = {hosts}\nkeyring = /etc/ceph/keyring\nmgr_initial_modules = iostat\n")
    # These are the defaults that Keelson changes for a cluster of this size.
    conf.write("paxos_propose_interval = 0.15\nmon_client_hunt_interval = 1\n")
    conf.write("[osd]\nosd_mon_report_interval = 1\nosd_heartbeat_interval = 1\nosd_mclock_skip_benchmark = true\n")
    conf.write("public_addr = 127.0.0.1\ncluster_addr = 127.0.0.1\n")
with open("/etc/ceph/keyring", "w") as keyring:
    for entity, caps in KEYS.items():
        keyring.write(f"[{entity}]\nkey = {subprocess.check_output(['ceph-authtool', '--gen-print-key'], text=True)}")
        keyring.writelines(f'caps {kind} = "allow {grant}"\n' for kind, grant in caps.items())
members = " ".join(f"--addv {name} [v2:127.0.0.1:{port}]" for name, port in MONITORS.items())
run(f"monmaptool /tmp/monmap --create --fsid {FSID} --enable-all-features --set-min-mon-release 20 {members}")

connected = threading.Event()
starting = ThreadPoolExecutor(len(MONITORS) + len(OSDS))
started = [starting.submit(start_monitor, name) for name in MONITORS] + [starting.submit(start_osd, i) for i in range(len(OSDS))]
# A client that is refused once waits for seconds.
for port in MONITORS.values():
    while socket.socket().connect_ex(("127.0.0.1", port)):
        time.sleep(0.02)
run("ceph-mgr -i a -f", wait=False)
ceph = rados.Rados(conffile="/etc/ceph/ceph.conf")
ceph.connect()
connected.set()
for daemon in started:
    daemon.result()
while json.loads(ask("osd stat"))["num_up_osds"] < len(OSDS):
    time.sleep(0.05)
make_pool("first")
times = {"pool": time.monotonic() - began}

times["pools"] = timed(lambda i: make_pool(f"pool{i}"), 10)
times["keys"] = timed(lambda i: ask("auth get-or-create", entity=f"client.key{i}", caps=["mon", "profile rbd"]), 20)
first = ceph.open_ioctx("first")
times["images"] = timed(lambda i: rbd.RBD().create(first, f"image{i}", 1 << 30), 100)
first.close()
ceph.shutdown()
print(json.dumps(times))
