"""The real torchrun, with its store bound to 127.0.0.1. Left alone it listens on every interface.

Usage: loopback_torchrun.py PORT RANKS [torchrun's options] PROGRAM [ARGUMENTS]
With --accelerate as the first option it runs `accelerate launch`, which calls torchrun.
"""

import runpy
import socket
import sys

from torch.distributed import TCPStore, run


def loopback_store(port):
    """Whoever asks for a multi-tenant store on that port in this process shares its server."""
    listener = socket.create_server(("127.0.0.1", port))
    options = {"is_master": True, "multi_tenant": True, "wait_for_workers": False}
    return TCPStore("127.0.0.1", port, master_listen_fd=listener.detach(), **options)


if __name__ == "__main__":
    port, ranks, *command = sys.argv[1:]
    store = loopback_store(int(port))
    if command[0] == "--accelerate":
        sys.argv[1:] = ["--multi_gpu", f"--num_processes={ranks}", f"--main_process_port={port}"]
        sys.argv += command[1:]
        runpy.run_module("accelerate.commands.launch", run_name="__main__")
    else:
        place = ["--master-addr=127.0.0.1", f"--master-port={port}"]
        run.main([*place, f"--nproc-per-node={ranks}", *command])
