"""The stand-in for `hl-smi`: queries in CSV, and the plain table."""

import argparse
import sys

from tests.standin.ledger import Ledger
from tests.standin.options import Options, versions

_PRODUCTS = {"gaudi2": ("HL-225", 98304, 768), "gaudi3": ("HL-325L", 131072, 672)}  # name, MiB, idle MiB
_UNITS = {"memory": "MiB", "utilization": "%", "temperature": "C", "power": "W"}


def _cards(home):
    options = Options.load(home)
    held = Ledger(home).held_cards(options)
    name, total, idle = _PRODUCTS[options.device]
    driver = versions(options)["habana-torch-plugin"].rpartition(".")[0] + "-28a11ca"
    for index in range(options.cards):
        module = (index + 3) % options.cards  # indexes are not module ids on a real host either
        used = total if module in held else idle
        yield {
            "index": index,
            "module_id": module,
            "name": name,
            "bus_id": f"0000:{0x19 + 0x11 * index:02x}:00.0",
            "serial": f"AO{4000 + module:08d}",
            "uuid": f"01P0-HL2080A0-15-TNPS34-20-07-{module:02d}",
            "driver_version": driver,
            "memory.total": total,
            "memory.used": used,
            "memory.free": total - used,
            "utilization.aip": 63 if module in held else 0,
            "temperature.aip": 31,
            "power.draw": 94,
        }


def _print_csv(cards, fields, style):
    units = [_UNITS.get(name.partition(".")[0]) for name in fields]
    columns = list(zip(fields, units, strict=True))
    if "noheader" not in style:
        print(", ".join(f"{name} [{unit}]" if unit else name for name, unit in columns))
    for card in cards:
        bare = "nounits" in style
        print(
            ", ".join(
                f"{card[name]} {unit}" if unit and not bare else str(card[name]) for name, unit in columns
            )
        )


def _print_table(cards):
    rule = "+" + "-" * 77 + "+"
    print(rule)
    for card in cards:
        memory = f"{card['memory.used']}MiB / {card['memory.total']}MiB"
        print(f"| {card['index']:3}  {card['name']:18} N/A  | {card['bus_id']:16} N/A |{0:20}  |")
        print(f"| N/A   31C   N/A    94W / 600W | {memory:>20} | {card['utilization.aip']:5}%{'N/A':>13}  |")
        print(rule)


def main(home):
    parser = argparse.ArgumentParser(prog="hl-smi")
    parser.add_argument("-Q", "--query-aip")
    parser.add_argument("-f", "--format")
    args = parser.parse_args()
    cards = list(_cards(home))
    if not cards:
        sys.exit("habanalabs driver is not loaded or no AIPs available, aborting...")
    if not args.query_aip:
        _print_table(cards)
        return
    fields = args.query_aip.split(",")
    if unknown := [name for name in fields if name not in cards[0]]:
        parser.error(f"invalid query field {unknown[0]}")
    if not args.format or "csv" not in args.format.split(","):
        parser.error("a query needs --format=csv")
    _print_csv(cards, fields, args.format.split(","))
