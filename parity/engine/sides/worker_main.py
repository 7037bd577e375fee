"""Forks one server of an extension after another. Runs as a script, in a process of its own."""

import ctypes
import os
import pickle
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

# In place of this file's own folder, whose other files would hide modules.
sys.path[0] = str(Path(__file__).parents[3])

from parity.core.model.errors import CANNOT_LOAD  # noqa: E402
from parity.core.system.parent import end_with  # noqa: E402


def _load_torch(torch_lib: str, device: str, stand_in: str) -> None:
    """It starts no thread and opens no device, so a fork may follow."""
    if device == "cpu" and not torch_lib:
        return
    if device == "cpu" and not stand_in:
        # Only importing torch finds the NVIDIA libraries that are not installed beside it.
        with suppress(OSError):
            ctypes.CDLL(f"{torch_lib}/libtorch_global_deps.so", ctypes.RTLD_GLOBAL)
            ctypes.CDLL(f"{torch_lib}/libtorch_cpu.so")
            return
    import torch  # noqa: F401 (which takes seconds, but is what loads an accelerator's backend)

    if stand_in:
        from parity.engine.sides.stand_in import register

        register(stand_in)


def _open_device(device: str, settings: ExitStack) -> Callable[[], None]:
    """Returns what waits for the device, and ends this process if a kernel has failed."""
    if device == "cpu":
        return lambda: None
    import torch

    from parity.engine.sides.accelerator import lasting_error, release_memory, shared_settings

    def wait() -> None:
        if error := lasting_error():
            print(f"\n{error}", file=sys.stderr, flush=True)
            os._exit(1)
        release_memory(device)

    settings.enter_context(shared_settings(device))
    torch.empty(1, device=device)
    return wait


def _load_extension(library: int) -> Callable[[bytes], bytes]:
    try:
        serve = ctypes.CDLL(f"/proc/self/fd/{library}").parity_serve
    except OSError as error:
        sys.exit(f"{CANNOT_LOAD}{error}")
    serve.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_void_p
    serve.restype, size = ctypes.POINTER(ctypes.c_char), ctypes.c_size_t()
    return lambda request: serve(request, len(request), ctypes.byref(size))[: size.value]


def _serve(channel: int, answers: int, library: int, device: str) -> None:
    os.set_inheritable(channel, False)
    settings = ExitStack()
    wait_for_device = _open_device(device, settings)
    serve = _load_extension(library)

    connection = Connection(channel)
    # Answers go to a file, which never blocks, and which shows after a crash how far we came.
    with settings, os.fdopen(answers, "ab") as file:
        while True:
            connection.send_bytes(b"idle")
            for request in connection.recv():
                answer = serve(request)
                wait_for_device()
                pickle.dump(answer, file)
                file.flush()


def main(
    parent: str,
    control: str,
    answers: str,
    library: str,
    torch_lib: str,
    device: str,
    stand_in: str,
) -> None:
    """For each channel that `control` brings, it reports a server's id, and later its status."""
    end_with(int(parent))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    orders, own_id = socket.socket(fileno=int(control)), os.getpid()
    reports = Connection(os.dup(orders.fileno()))
    # One crash is seldom the last. Until then, a second copy of torch would only cost memory. On
    # an accelerator, bad inputs end servers as a matter of course.
    is_loaded = device != "cpu"
    if is_loaded:
        _load_torch(torch_lib, device, stand_in)
    for served in count():
        _, [channel], _, _ = socket.recv_fds(orders, 1, 1)
        if served and not is_loaded:
            _load_torch(torch_lib, device, stand_in)
            is_loaded = True
        if not (server := os.fork()):
            end_with(own_id)
            orders.close()
            reports.close()
            if not is_loaded:
                _load_torch(torch_lib, device, stand_in)
            return _serve(channel, int(answers), int(library), device)
        os.close(channel)
        reports.send(server)
        reports.send(os.waitstatus_to_exitcode(os.waitpid(server, 0)[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
