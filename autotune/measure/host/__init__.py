"""The host's cards, ports, disks and installed engine."""
