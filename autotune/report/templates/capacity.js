"use strict";
// The texts that follow the rate and the price. They mirror report/sections/fleet_texts.py.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const written = (value, digits) => value.toLocaleString("en-US", { roundingMode: "halfEven", ...digits });
const whole = (value) => written(value, { maximumFractionDigits: 0 });
const number = (value) => (value >= 99.95 ? whole(value) : written(value, { maximumSignificantDigits: 3 }));
const money = (value) => (value >= 999.995 || !value ? whole(value) : written(value, { minimumFractionDigits: 2, maximumFractionDigits: 2 }));
const cardCount = (count) => `${whole(count)} card${count === 1 ? "" : "s"}`;
const lines = (...texts) => texts.filter(Boolean).join("\n");
const likely = (range) => range && `Likely ${range}.`;
const HOURS_A_MONTH = 730;

function count(config, rate, speed) {
  if (!speed) return undefined;
  const replicasFor = (load) => Math.max(1, Math.ceil(load / speed - 1e-9));
  const [replicas, total] = [replicasFor(rate), replicasFor(rate * (config.burst || 1))];
  const cards = total * config.cards;
  return { replicas, spares: total - replicas, cards, nodes: Math.ceil(cards / 8) };
}

function between(low, high, write = whole) {
  if (low === undefined || low === high) return "";
  return high === undefined ? `${write(low)} or more` : `${write(low)} to ${write(high)}`;
}

function rowTexts(config, rate, price) {
  const [expected, low, high] = config.speeds.map((speed) => count(config, rate, speed));
  if (!expected) return {};
  const ends = (field, write) => between(low?.[field], high?.[field], write);
  const [each, unit, write] = price === null ? [1, "card-hours", whole] : [price, "", money];
  const month = (cards) => write(cards * each * HOURS_A_MONTH);
  const million = (cards) => number(cards * (1e6 / (rate * config.units * 3600)) * each);
  const nodes = ends("nodes") || whole(expected.nodes);
  return {
    replicas: whole(expected.replicas),
    "replicas-more": ends("replicas"),
    spares: whole(expected.spares),
    cards: whole(expected.cards),
    "cards-more": lines(ends("cards"), `${nodes} node${nodes === "1" ? "" : "s"}`),
    month: month(expected.cards),
    "month-more": lines(unit, ends("cards", month)),
    million: million(expected.cards),
    "million-more": lines(unit, ends("cards", million)),
    "card-count": cardCount(expected.cards),
    "card-range": likely(ends("cards")),
    "month-range": likely(ends("cards", month)),
    "month-unit": `${unit} a month`.trim(),
  };
}

function savingTexts(pick, baseline, rate, price, gainEnds) {
  const saved = [1, ...gainEnds]
    .flatMap((factor) =>
      pick.speeds.map((speed, end) => count(baseline, rate, baseline.speeds[end])?.cards - count(pick, rate, speed * factor)?.cards),
    )
    .filter(Number.isFinite);
  const amount = (cards) =>
    (cards < 0 ? "\u2212" : "") + (price === null ? whole(Math.abs(cards)) : money(Math.abs(cards) * price * HOURS_A_MONTH));
  const cards = `${cardCount(Math.abs(saved[0]))} ${saved[0] > 0 ? "fewer" : "more"}.`;
  return {
    saving: amount(saved[0]),
    "saving-unit": price !== null ? "a month" : Math.abs(saved[0]) === 1 ? "card" : "cards",
    "saving-range": likely(between(Math.min(...saved), Math.max(...saved), amount)),
    "saving-more": !saved[0] ? "Both need as many cards at this rate." : price === null ? "Type a price to see the money." : cards,
  };
}

function fleetTexts({ configs, chosen, baseline, gainEnds }, rate, price) {
  const texts = { rate: String(rate), "price-flag": price === null ? "" : ` --card-price ${price}` };
  configs.forEach((config, row) => {
    const own = rowTexts(config, rate, config.samePrice ? price : config.price);
    for (const slot in own) texts[`${slot}:${row}`] = own[slot];
  });
  if (chosen === null || baseline === null) return texts;
  return { ...texts, ...savingTexts(configs[chosen], configs[baseline], rate, price, gainEnds) };
}

// A number as people type it: 2,10 or 1 200 or 1,200.5 or 2k. What has two readings is refused.
function readNumber(typed) {
  const [, digits, suffix] = typed.match(/^([\d.,'\u2019\s]*[\d.])\s*([kKM]|[eE][+-]?\d{1,2})?$/) ?? [];
  if (!digits) return { problem: "Type a number, such as 2.5 or 2k." };
  if (/^[1-9]\d{0,2},\d{3}$/.test(digits) && !digits.endsWith("000")) {
    const [large, small] = ["", "."].map((mark) => Number(digits.replace(",", mark)) + (suffix ?? ""));
    return { problem: `Is that ${large} or ${small}? Type it without the comma.` };
  }
  const grouped = digits.match(/^([1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?$/);
  const plain =
    grouped && !/^\d+\.\d+$/.test(digits) ? `${grouped[1].replace(/\D/g, "")}.${grouped[3] ?? 0}` : digits.replace(",", ".");
  const value = /^\d*\.?\d*$/.test(plain) ? Number(plain + ({ k: "e3", K: "e3", M: "e6" }[suffix] ?? suffix ?? "")) : NaN;
  return Number.isNaN(value) ? { problem: "Type one number, such as 1200 or 2.5." } : { value };
}

// The limits are those of `autotune plan`. Gives undefined for what is refused.
function readField(field, [least, most], range, blank) {
  const typed = field.value.trim();
  const bare = field.id === "price" ? typed.replace(/^\p{Sc}\s*|\s*\p{Sc}$/u, "") : typed;
  let { value, problem } = typed ? readNumber(bare) : blank;
  if (typeof value === "number" && !(value >= least && value <= most)) [value, problem] = [undefined, range];
  field.setAttribute("aria-invalid", Boolean(problem));
  const echo = value === null || String(value) === typed ? "" : `Read as ${value}.`;
  document.getElementById(`${field.id}-note`).textContent = problem ?? echo;
  return value;
}

function setUpCapacity(controls) {
  const inputs = JSON.parse(controls.dataset.inputs);
  const fields = ["rate", "price"].map((id) => document.getElementById(id));
  controls.addEventListener("input", () => {
    const rate = readField(fields[0], [1e-6, 1e7], "Type a rate above 0, up to 10 million.", { problem: "Type a rate." });
    const price = readField(fields[1], [0, 1e11], "That price is too large.", { value: null });
    // An answer to an earlier entry would pass for the answer to this one.
    const refused = rate === undefined || price === undefined;
    const texts = fleetTexts(inputs, rate ?? 1, price ?? null);
    for (const node of all("[data-slot]")) {
      const slot = node.dataset.slot;
      if (slot in texts) node.textContent = !refused ? texts[slot] : /-(more|range|unit|flag)/.test(slot) ? "" : "\u2013";
    }
    document.getElementById("plan-command")?.toggleAttribute("hidden", refused);
  });
  for (const field of fields) field.disabled = false;
}

