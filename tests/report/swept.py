"""The inputs of the sweeps in conftest.py."""

from tests.support import ROOT

TRACE = ROOT / "studies" / "example-trace.csv"
INJECTED = "touch injected"  # what stands after each name's line break
_NAME = f"=a\"b'c$(touch injected)`touch injected`[bold]<script>alert(1)\n{INJECTED} #"
HOSTILE_MODEL = f"{_NAME}</script>model"
HOSTILE_TRACE = f"{_NAME}trace.csv"
HOSTILE_STUDY = f"{_NAME}study"
