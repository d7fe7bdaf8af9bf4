import signal
import time

import pytest

from autotune.cli.sweep import _stopping_on_signals


def in_llvm():
    code = "try: signal.raise_signal(signal.SIGTERM)\nexcept KeyboardInterrupt: pass"  # as ctypes drops it
    exec(code, {"__name__": "llvmlite.binding.executionengine", "signal": signal})
    for _ in range(500):
        time.sleep(0.01)


def in_compiled_code():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt as interrupt:
        raise SystemError("returned a result with an exception set") from interrupt


@pytest.mark.parametrize("work", [in_llvm, in_compiled_code])
def test_a_signal_stops_a_sweep_wherever_it_arrives(work):
    with pytest.raises(SystemExit) as stopped, _stopping_on_signals():
        work()
    assert stopped.value.code == 128 + signal.SIGTERM
