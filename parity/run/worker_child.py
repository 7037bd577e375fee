"""Loads one extension and serves it over a socket. Runs as a script, in a process of its own."""

import ctypes
import importlib.machinery
import importlib.util
import os
import pickle
import resource
import signal
import sys
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def main(
    parent: str, channel: str, answers: str, library: str, torch_lib: str, device: str
) -> None:
    # An endless loop must not outlive a parent that was killed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(parent):
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(int(channel), False)

    settings, wait_for_device = ExitStack(), lambda: None
    if device == "cpu":
        ctypes.CDLL(f"{torch_lib}/libtorch_global_deps.so", ctypes.RTLD_GLOBAL)
    else:
        sys.path[0] = str(Path(__file__).parents[2])  # or this file's neighbours would hide modules
        import torch  # which takes seconds, but is what loads an accelerator's backend

        from parity.run.accelerator import exact_kernels

        torch.empty(1, device=device)
        settings.enter_context(exact_kernels())
        wait_for_device = torch.accelerator.synchronize

    loader = importlib.machinery.ExtensionFileLoader("parity_extension", f"/proc/self/fd/{library}")
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    extension = importlib.util.module_from_spec(spec)
    loader.exec_module(extension)

    connection = Connection(int(channel))
    # Answers go to a file, which never blocks, and which shows after a crash how far we came.
    with settings, os.fdopen(int(answers), "ab") as file:
        while True:
            connection.send_bytes(b"idle")
            for request in connection.recv():
                answer = extension.serve(request)
                wait_for_device()  # raises after a device-side assert, which ends this process
                pickle.dump(answer, file)
                file.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
