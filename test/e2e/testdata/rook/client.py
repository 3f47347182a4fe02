"""An application that keeps two images and a file open, and writes and reads them until /tmp/stop exists.

It then connects anew and checks all that it wrote. /tmp/count has the number of rounds, and /tmp/longest the seconds
that the slowest took.
"""

import hashlib
import itertools
import os
import pathlib
import time

import cephfs
import rados
import rbd

SIZE = 4096
POOLS = {"blocks": "blocks", "headers": "coded"}  # The pool of each image's header, and that of its data.


def block(number):
    return hashlib.shake_128(str(number).encode()).digest(SIZE)


def note(name, value):
    pathlib.Path("/tmp/new").write_text(str(value))
    os.replace("/tmp/new", "/tmp/" + name)


def connect(create):
    conf = {"mon_host": os.environ["MONITORS"], "key": os.environ["KEY"], "rbd_cache": "false", "client_oc": "false"}
    cluster = rados.Rados(rados_id="app", conf=conf)
    cluster.connect()
    for headers, data in POOLS.items() if create else ():
        rbd.RBD().create(cluster.open_ioctx(headers), "app", 1 << 30, data_pool=data)
    files = cephfs.LibCephFS(rados_inst=cluster)
    files.mount()
    return [rbd.Image(cluster.open_ioctx(headers), "app") for headers in POOLS], files, files.open("log", os.O_RDWR | os.O_CREAT, 0o600)


def check(number):
    found = [image.read(number * SIZE, SIZE) for image in images] + [files.read(log, number * SIZE, SIZE)]
    assert found == [block(number)] * 3, f"block {number} differs"


images, files, log = connect(create=True)
longest = 0
for count in itertools.count():
    if os.path.exists("/tmp/stop"):
        break
    start = time.monotonic()
    for image in images:
        image.write(block(count), count * SIZE)
    files.write(log, block(count), count * SIZE)
    files.fsync(log, 0)
    check(count)
    longest = max(longest, time.monotonic() - start)
    note("longest", round(longest))
    note("count", count)
    time.sleep(0.5)

images, files, log = connect(create=False)
for earlier in range(count):
    check(earlier)
note("checked", count)
time.sleep(86400)
