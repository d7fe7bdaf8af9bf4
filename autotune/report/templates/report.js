"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const whole = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 0 });
const number = (value) => (value >= 99.95 ? whole(value) : String(Number(value.toPrecision(3))));

// These two mirror ReplicaCapacity.count in core/capacity.py and _between in report/sections/capacity.py.
function count(config, rate, perReplica) {
  if (!perReplica) return null;
  const replicasFor = (load) => Math.max(1, Math.ceil(load / perReplica - 1e-9));
  const replicas = replicasFor(rate);
  const total = replicasFor(rate * (config.burst || 1));
  const cards = total * config.cards;
  return { replicas, spares: total - replicas, cards, nodes: Math.ceil(cards / 8) };
}

function between(low, high, field) {
  if (!low) return "";
  if (!high) return `${whole(low[field])} or more`;
  return low[field] === high[field] ? "" : `${whole(low[field])} to ${whole(high[field])}`;
}

function showFleet(row, index, config, rate, price) {
  const [expected, low, high] = [config.rate, config.fast, config.slow].map((each) => count(config, rate, each));
  if (!expected) return;
  const fill = (slot, text, ...details) => {
    const cell = row.querySelector(`[data-slot=${slot}]`);
    if (!cell) return;
    cell.querySelector(".value").textContent = text;
    cell.querySelector("small").textContent = details.filter(Boolean).join("\n");
  };
  const cards = between(low, high, "cards");
  const nodes = between(low, high, "nodes") || whole(expected.nodes);
  fill("replicas", whole(expected.replicas), between(low, high, "replicas"));
  fill("spares", whole(expected.spares));
  fill("cards", whole(expected.cards), cards, `${nodes} node${nodes === "1" ? "" : "s"}`);
  const hours = (expected.cards * 1e6) / (rate * config.tokens * 3600);
  if (price === null) fill("cost", number(hours), "card-hours");
  else fill("cost", number(hours * price), `${number(hours)} card-hours`, `${number(expected.cards * price)} an hour`);
  for (const words of all(`[data-cards="${index}"]`)) {
    words.textContent = `${whole(expected.cards)} card${expected.cards === 1 ? "" : "s"}${cards && ` (${cards})`}`;
  }
}

function setUpCapacity(controls) {
  const configs = JSON.parse(controls.dataset.inputs);
  const [rate, price, error] = ["rate", "price", "control-error"].map((id) => document.getElementById(id));
  const update = () => {
    const badRate = !(rate.valueAsNumber > 0 && rate.valueAsNumber <= 1e9);
    const badPrice = price.validity.badInput || price.valueAsNumber < 0;
    rate.setAttribute("aria-invalid", badRate);
    price.setAttribute("aria-invalid", badPrice);
    error.hidden = !(badRate || badPrice);
    if (!error.hidden) {
      const wanted = badRate ? "a rate above 0, up to a billion" : "a price of 0 or more, or none";
      error.textContent = `Enter ${wanted}. The figures below are for the last valid entry.`;
      return;
    }
    const entered = price.value === "" ? null : price.valueAsNumber;
    for (const words of all("[data-rate]")) words.textContent = number(rate.valueAsNumber);
    all("#capacity-table tbody tr").forEach((row, index) => {
      const config = configs[index];
      showFleet(row, index, config, rate.valueAsNumber, config.samePrice ? entered : config.price);
    });
  };
  controls.addEventListener("input", update);
  rate.disabled = price.disabled = false;
}

function setUpSorting(table) {
  const body = table.tBodies[0];
  const more = document.getElementById("more");
  let limit = body.rows.length > 20 ? 12 : Infinity;
  const trim = () => {
    [...body.rows].forEach((row, index) => (row.hidden = index >= limit));
    more.hidden = limit === Infinity;
    more.firstElementChild.textContent = `Showing ${limit} of ${body.rows.length} rows.`;
  };
  more.lastElementChild.addEventListener("click", () => {
    limit = Infinity;
    trim();
  });
  all("thead th", table).forEach((head, column) =>
    head.addEventListener("click", () => {
      const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      all("thead th", table).forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const compare = head.classList.contains("n")
        ? (a, b) => a - b
        : new Intl.Collator("en", { numeric: true }).compare;
      const rows = [...body.rows].map((row) => ({ row, key: row.cells[column].dataset.key }));
      // What is unknown goes last, in either direction.
      const known = rows.filter(({ key }) => key !== undefined).sort((a, b) => sign * compare(a.key, b.key));
      body.append(...[...known, ...rows.filter(({ key }) => key === undefined)].map(({ row }) => row));
      trim();
    }),
  );
  trim();
}

// A preset opens at what it sets: its header repeats what the page has just said.
function showSettings(presets) {
  for (const code of all(".preset:not([hidden]) pre", presets)) {
    const room = parseFloat(getComputedStyle(code).paddingTop);
    code.scrollTop = (code.querySelector(".export")?.offsetTop ?? 0) - room;
  }
}

function setUpPresets(presets) {
  const tabs = all(".tabs button", presets);
  for (const tab of tabs) {
    tab.hidden = false;
    tab.addEventListener("click", () => {
      all(".preset", presets).forEach((preset, index) => {
        preset.hidden = tabs[index] !== tab;
        tabs[index].setAttribute("aria-pressed", tabs[index] === tab);
      });
      showSettings(presets);
    });
  }
  showSettings(presets);
}

function setUpCopying(button) {
  const code = button.previousElementSibling;
  button.hidden = false;
  button.addEventListener("click", async () => {
    let copied = true;
    try {
      await navigator.clipboard.writeText(`${code.textContent}\n`);
    } catch {
      // A page served over plain HTTP has no clipboard interface.
      getSelection().selectAllChildren(code);
      copied = document.execCommand("copy");
    }
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

all("#controls").forEach(setUpCapacity);
all("#trial-table").forEach(setUpSorting);
all(".presets").forEach(setUpPresets);
all(".copy").forEach(setUpCopying);
