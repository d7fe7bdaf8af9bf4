"""The former name of `write_report`."""

from autotune.report.html import write_report

publish_report = write_report
