"""A report parsed into a tree, for tests that need no browser."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from html.parser import HTMLParser

_VOID = {"meta", "link", "input", "br", "img"}


@dataclass
class Node:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    @property
    def raw_text(self):
        return "".join(child if isinstance(child, str) else child.raw_text for child in self.children)

    @property
    def text(self):
        """As the wide page reads, with one space between elements."""
        if self.tag in ("script", "style") or self.attributes.get("class") == "phone":
            return ""
        return " ".join(" ".join(c if isinstance(c, str) else c.text for c in self.children).split())

    def all(self, tag=None):
        for child in self.children:
            if isinstance(child, Node):
                if tag in (None, child.tag):
                    yield child
                yield from child.all(tag)

    def get(self, id):
        return next((node for node in self.all() if node.attributes.get("id") == id), None)

    def of_class(self, name):
        return [node for node in self.all() if name in node.attributes.get("class", "").split()]

    def rows(self):
        return [[cell.text for cell in row.children if isinstance(cell, Node)] for row in self.all("tr")]


class _Builder(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Node("", {})]

    def handle_starttag(self, tag, attributes):
        node = Node(tag, dict(attributes))
        self.open[-1].children.append(node)
        if tag not in _VOID:
            self.open.append(node)

    def handle_startendtag(self, tag, attributes):
        self.open[-1].children.append(Node(tag, dict(attributes)))

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag, f"</{tag}> closes something else"

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html):
    builder = _Builder()
    builder.feed(html)
    assert len(builder.open) == 1, "an element was never closed"
    return builder.open[0]


def disagreements(page):
    """The figures that have two values in the tables, the chart points, the tiles and the memory bars."""
    seen = defaultdict(set)
    for table in page.all("table"):
        head, *rows = table.all("tr")
        labels = [
            cell.children[0] if isinstance(cell.children[0], str) else cell.children[0].text
            for cell in head.all("th")
        ]
        for row in rows:
            name, *cells = (cell for cell in row.children if isinstance(cell, Node))
            who = next(name.all("b"), None) or name.of_class("value")[0]
            load = cells[0].text if labels[1] == "Load" else ""
            for label, cell in zip(labels[1:], cells, strict=False):
                if who.text != "screened" and "n" in cell.attributes["class"].split():
                    seen[who.text, label.strip() + load].add(cell.of_class("value")[0].text)
    for point in page.get("tradeoffs").of_class("point") if page.get("tradeoffs") else ():
        who, *lines = point.raw_text.splitlines()
        for label, value in re.findall(r"(.+): (.+?)(?: \w+/s)? \(", "\n".join(lines)):
            seen[who.split(" = ")[0], label] |= set() if who.startswith("screened") else {value}
    for bar in page.of_class("memory"):
        for value in re.findall(r"Graphs ([\d.]+)", bar.text):
            seen[next(bar.all("b")).text, "Graph memory"].add(f"{value} GiB")
    for tile in page.of_class("tile"):
        label = {"Warm-up": "Warm-up", "Cards": "Cards in all", "Cost": "Cost a month"}.get(
            tile.text.split()[0]
        )
        values = next(tile.all("b")).text, *re.findall(r"Today: (.*)\.", tile.raw_text)
        for who, value in zip(("recommended", "baseline"), values if label else (), strict=False):
            seen[who, label] |= {re.sub(" cards?", "", value)} - {"none"}
    return {key: values for key, values in seen.items() if len(values) > 1}
