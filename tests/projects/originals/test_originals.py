"""Python originals that take their process down, and cases that spoil a worker for the next."""

import ctypes
import os
import signal
import sqlite3
import sys
import threading
import time

import pytest
import torch

import parity

suite = parity.Suite(
    cpp_source="""
#include <thread>
static std::atomic<bool> is_next_case = false;
int port(const std::string& how) {
  if (how == "leaves_a_thread") std::thread([] { while (!is_next_case) {} std::abort(); }).detach();
  if (how == "after_a_thread") is_next_case = true, std::this_thread::sleep_for(std::chrono::milliseconds(500));
  return 1;
}
"""
)
settings = {"result": 1}
database = sqlite3.connect(":memory:")  # which only the thread that opened it may use
is_next_case = threading.Event()
torch.set_num_threads(2)
torch.ones(1 << 20).exp()  # starts a thread pool, which a plain fork would wait for forever


def abort_later():
    is_next_case.wait()
    os.abort()


def original(how):
    while how == "hangs":
        pass
    if how == "hangs_in_c":
        ctypes.PyDLL(None).pause()
    if how == "segfaults":
        ctypes.string_at(0)
    if how == "exits":
        os._exit(0)
    if how == "exits_politely":
        sys.exit(0)
    if how == "is_killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "leaves_a_python_thread":
        threading.Thread(target=abort_later).start()
    if how == "after_a_python_thread":
        is_next_case.set()
        time.sleep(0.5)
    if how == "uses_threads":
        database.execute("select 1")
        torch.set_num_threads(2)
        torch.ones(1 << 20).exp()
    if how == "skips":
        pytest.importorskip("no_such_package")
    if how == "prints":
        print("said by the original")
    if how == "stops" and os.environ.get("STOP"):
        breakpoint()
    if how == "raises":
        raise ValueError("on purpose")
    return settings["result"] - (how == "sees_a_change")


HOWS = """hangs hangs_in_c segfaults exits exits_politely is_killed leaves_a_python_thread
after_a_python_thread leaves_a_thread after_a_thread uses_threads skips prints stops raises"""
for how in HOWS.split():
    suite.function(how, python=original, cpp="port", inputs=[(how,)])


def test_changes_what_an_original_reads():
    settings["result"] = 2


later = parity.Suite(cpp_source=suite._project.inline_source)
later.function("sees_a_change", python=original, cpp="port", inputs=[("sees_a_change",)])
