"""A real multi-node run on one Linux machine. Needs root, iproute2, openssl and SeaweedFS's `weed`.

The scheduler, two workers, the S3 store and the client each get a network namespace and a private
/tmp, and are started by `deploy/start`. All data is on S3, and all links use TLS. The corpus is synthetic.
Arguments name the methods to cover besides the default; without any, all are.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

DEPLOY = Path(__file__).resolve().parent
NODES = {name: f"10.213.0.{i}" for i, name in enumerate(("scheduler", "store", "worker1", "worker2", "client"), 1)}
SCHEDULER = f"tls://{NODES['scheduler']}:8786"
BLOCKS = ["--block-size", "200kB"]
RUNS = {
    "default": [],
    "sequel-paper": ["--method", "sequel-paper"],
    "exact": ["--reduce", "kernel-pca", "--kernel-solver", "exact"],
    "nystrom": ["--reduce", "kernel-pca", "--kernel-solver", "nystrom"],
    "local-pca": ["--reduce", "local-pca"],
}


def namespace(node: str) -> str:
    return f"scalecat-{os.getpid()}-{node}"


def ip(node: str, words: str) -> None:
    subprocess.run(["ip", "-n", namespace(node), *words.split()], check=True)


def build_network(stack: ExitStack) -> None:
    """A bridge in a namespace of its own, so that nothing touches this machine's network."""
    for node in ("switch", *NODES):
        subprocess.run(["ip", "netns", "add", namespace(node)], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", namespace(node)])
    ip("switch", "link add bridge0 up type bridge")
    for node, address in NODES.items():
        ip("switch", f"link add {node} up master bridge0 type veth peer name eth0 netns {namespace(node)}")
        for words in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(node, words)


def private_tmp(staging: Path) -> str:
    """A shell script that gives its command an empty /tmp, but for the programs that are installed there."""
    programs = [DEPLOY.parent, sys.prefix, sys.base_prefix, *filter(None, [shutil.which("weed")])]
    steps = [["mount", "-t", "tmpfs", "tmpfs", staging]]
    for path in sorted({Path(program).resolve() for program in programs}):
        if path.is_relative_to("/tmp"):
            shown = staging / path.relative_to("/tmp")
            steps.append(["mkdir", "-p", shown.parent])
            steps.append(["mkdir", "-p", shown] if path.is_dir() else ["touch", shown])
            steps.append(["mount", "--bind", path, shown])
    steps.append(["mount", "--rbind", staging, "/tmp"])
    return " && ".join([*(shlex.join(map(str, step)) for step in steps), "cd /tmp", 'exec "$@"'])


def launch(stack: ExitStack, folder: Path, node: str, *command: str) -> subprocess.Popen[bytes]:
    private = private_tmp(Path(tempfile.mkdtemp(dir=folder)))
    log = None if node == "client" else stack.enter_context(open(folder / f"{node}.log", "wb"))  # noqa: SIM115
    process = subprocess.Popen(
        ["ip", "netns", "exec", namespace(node), "sh", "-c", private, "sh", DEPLOY / "start", *command],
        env={**os.environ, "LISTEN": NODES[node]},
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    stack.callback(lambda: process.poll() is None and (os.killpg(process.pid, signal.SIGKILL), process.wait()))
    return process


def start_all() -> int:
    if missing := [program for program in ("ip", "openssl", "weed") if not shutil.which(program)]:
        sys.exit(f"Install these, or put them on the PATH: {', '.join(missing)}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        subprocess.run([DEPLOY / "make-certificates", folder, NODES["store"]], check=True)
        for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            CERTIFICATES=str(folder),
            AWS_ACCESS_KEY_ID="scalecat",
            AWS_SECRET_ACCESS_KEY=secrets.token_hex(),
            AWS_ENDPOINT_URL=f"https://{NODES['store']}:8333",
            AWS_CA_BUNDLE=str(folder / "ca.pem"),
            AWS_EC2_METADATA_DISABLED="true",
            DASK_SCHEDULER_ADDRESS=SCHEDULER,
            DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL="20s",  # five minutes by default
            SWITCH=namespace("switch"),
        )
        build_network(stack)
        launch(stack, folder, "store", "store", "/tmp")
        launch(stack, folder, "scheduler", "scheduler")
        for worker in ("worker1", "worker2"):
            launch(stack, folder, worker, "worker", "--name", worker, "--host", NODES[worker], "--memory-limit", "2GiB")
        status = launch(
            stack, folder, "client", "client", sys.executable, str(DEPLOY / "multi_node.py"), "client", *sys.argv[1:]
        ).wait()
        for log in folder.glob("*.log") if status else ():
            print(f"--- {log.name}\n{log.read_text()[-1500:]}")
        return status


def scalecat(*words: str, on_cluster: bool = True) -> subprocess.Popen[bytes]:
    plain = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
    flags, environment = (["--scheduler", SCHEDULER], None) if on_cluster else ([], plain)
    return subprocess.Popen(["scalecat", *words, *BLOCKS, *flags], env=environment, stdout=subprocess.DEVNULL)


def require(condition: object, claim: str) -> None:
    print("ok    " if condition else "FAILED", claim, flush=True)
    if not condition:
        sys.exit(1)


def greeted(certificate: bool) -> bool:
    """Whether the scheduler begins its handshake with a bare TLS connection."""
    folder = os.environ["CERTIFICATES"]
    context = ssl.create_default_context(cafile=f"{folder}/ca.pem")
    context.check_hostname = False
    if certificate:
        context.load_cert_chain(f"{folder}/client.pem", f"{folder}/client.key")
    try:
        with context.wrap_socket(socket.create_connection((NODES["scheduler"], 8786), timeout=30)) as connection:
            return bool(connection.recv(1))
    except (ssl.SSLError, ConnectionError):
        return False


def as_client(methods: list[str]) -> None:
    import s3fs
    from distributed import Client, get_task_stream

    sys.path.insert(0, str(DEPLOY.parent))
    from tests.synthetic import topics

    client, s3 = Client(SCHEDULER, timeout=120), s3fs.S3FileSystem(use_listings_cache=False)
    client.wait_for_workers(2, timeout=120)
    split = topics(8000, signal=0.1)
    lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in zip(split.texts, split.draw(60, 0)))
    Path("pool.jsonl").write_text("".join(lines))
    for _ in range(120):
        time.sleep(0.5 * bool(socket.socket().connect_ex((NODES["store"], 8333))))  # until the store listens
    require(socket.socket().connect_ex((NODES["scheduler"], 8787)), "the dashboard is closed to other nodes")
    s3.mkdir("data")
    s3.put("pool.jsonl", "data/pool.jsonl")
    source = "s3://data/pool.jsonl"

    def predictions(model: str) -> bytes:
        assert scalecat("predict", f"s3://data/{model}", source, "-o", f"s3://data/{model}.csv").wait() == 0
        return s3.cat(f"data/{model}.csv")

    for name in dict.fromkeys(["default", *(methods or RUNS)]):
        flags = RUNS[name]
        with get_task_stream(client) as stream:
            assert scalecat("train", source, "-o", f"s3://data/{name}", "--dims", "20", *flags).wait() == 0
            remote = predictions(name)
        workers = defaultdict(set)
        for task in stream.data:
            if isinstance(task["key"], tuple) and "_combine" not in task["key"][0]:
                workers[re.sub("-.*", "", task["key"][0])].add(task["worker"])
        require(workers and all(len(seen) == 2 for seen in workers.values()), f"{name}: both workers ran {[*workers]}")
        assert scalecat("train", "pool.jsonl", "-o", name, "--dims", "20", *flags, on_cluster=False).wait() == 0
        assert scalecat("predict", name, "pool.jsonl", "-o", f"{name}.csv", on_cluster=False).wait() == 0
        require(remote == Path(f"{name}.csv").read_bytes(), f"{name}: predictions equal a local run's, byte for byte")

    require(scalecat("train", "pool.jsonl", "-o", "s3://data/no").wait() == 2, "a path that workers lack is reported")
    without = {name: value for name, value in os.environ.items() if "__CLIENT__" not in name}
    refused = subprocess.run(["scalecat", "train", source, "-o", "s3://data/no", "--scheduler", SCHEDULER], env=without)
    require(refused.returncode == 2, "a client without a certificate gets one message")
    require(greeted(certificate=True) and not greeted(certificate=False), "and the scheduler itself refuses it")

    run = scalecat("train", source, "-o", "s3://data/cut", "--dims", "20")
    while run.poll() is None and client.get_metadata("scalecat")["status"] not in ("tf-idf", "PCA"):
        time.sleep(0.02)
    subprocess.run(["ip", "-n", os.environ["SWITCH"], "link", "set", "worker2", "down"], check=True)
    require(run.poll() is None and run.wait() == 0, "the run finishes with one worker's link cut in the middle")
    require(predictions("cut") == Path("default.csv").read_bytes(), "and its predictions are the same")
    left = [path for path in s3.find("data") if ".work/" in path or ".claim" in path]
    require(not left, f"no scratch data is left {left[:5] or ''}")


if __name__ == "__main__":
    sys.exit(as_client(sys.argv[2:]) if sys.argv[1:2] == ["client"] else start_all())
