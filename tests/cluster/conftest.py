"""Two hosts on one machine, with a real SLURM. `./dev cluster-check` runs this in namespaces."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "programs"))

from fixtures import churn, own_cache  # noqa: F401
from programs import Job, wait_until

ADDRESSES = {"head": "10.77.0.1", "n1": "10.77.0.2", "n2": "10.77.0.3"}


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, timeout=60).stdout


def write_hosts(path, own):
    """As Debian writes it, with the machine's own name on loopback."""
    names = ADDRESSES | {"localhost": "127.0.0.1"} | ({own: "127.0.1.1"} if own != "head" else {})
    path.write_text("".join(f"{address} {name}\n" for name, address in names.items()))


@pytest.fixture(scope="session")
def on(tmp_path_factory):
    """A program that stands for ssh: `on HOST COMMAND`. The hosts end with the namespace."""
    if [name for _, name in socket.if_nameindex()] != ["lo"] or os.getppid() != 1:
        pytest.exit("these servers listen on every interface; run ./dev cluster-check", 1)
    folder = tmp_path_factory.mktemp("hosts")
    write_hosts(folder / "head", "head")
    shell(f"hostname head && mount --bind {folder}/head /etc/hosts && ip link set lo up")
    shell("ip link add name switch type bridge && ip link set switch up")
    shell(f"ip address add {ADDRESSES['head']}/24 dev switch")
    program = folder / "on"
    program.write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
        f'pid=$(cat "{folder}/$1.pid") && shift\n'
        'exec nsenter --target "$pid" --net --uts --mount --wd="$PWD" sh -c "$*"\n'
    )
    program.chmod(0o755)
    for host in ("n1", "n2"):
        write_hosts(folder / host, host)
        inside = f"hostname {host} && mount --bind {folder}/{host} /etc/hosts && echo && sleep 1d"
        holder = Job("unshare", "--net", "--uts", "--mount", "sh", "-c", inside).process
        assert holder.stdout.readline(), holder.stderr.read()
        (folder / f"{host}.pid").write_text(str(holder.pid))
        shell(f"ip link add name {host} type veth peer name eth0 netns {holder.pid}")
        shell(f"ip link set {host} master switch up")
        for step in (
            "link set lo up",
            "link set eth0 up",
            f"addr add {ADDRESSES[host]}/24 dev eth0",
        ):
            shell(f"{program} {host} ip {step}")
    return program


@pytest.fixture(scope="session")
def slurm(on, tmp_path_factory):
    """Starts it on both hosts, and gives the variables that its commands need."""
    if missing := [name for name in ("slurmctld", "slurmd", "srun") if not shutil.which(name)]:
        pytest.skip(f"SLURM was not tried: there is no {', '.join(missing)} on the PATH")
    folder = tmp_path_factory.mktemp("slurm")
    settings = f"""ClusterName=check SlurmctldHost=head({ADDRESSES["head"]}) SlurmUser=root
        AuthType=auth/none CredType=cred/none ProctrackType=proctrack/linuxproc TaskPlugin=task/none
        SelectType=select/cons_tres SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides
        MpiDefault=none ReturnToService=2 StateSaveLocation={folder} SlurmdSpoolDir={folder}/%n
        SlurmctldPidFile={folder}/head.pid SlurmdPidFile={folder}/%n.pid
        SlurmctldLogFile={folder}/head.log SlurmdLogFile={folder}/%n.log""".split()
    settings += [f"NodeName={host} NodeAddr={ADDRESSES[host]} CPUs=4" for host in ("n1", "n2")]
    settings += ["PartitionName=all Nodes=n1,n2 Default=YES"]
    (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
    env = {"SLURM_CONF": str(folder / "slurm.conf")}
    quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    Job("slurmctld", "-D", **quiet)
    for host in ("n1", "n2"):
        Job(on, host, f"slurmd -D -N {host}", **quiet)

    def is_idle():
        asked = Job("sinfo", "--noheader", "--format=%D %t", env=env).process
        return asked.communicate(timeout=60)[0].strip() == "2 idle"

    wait_until(is_idle, seconds=90)
    return env
