function setUpSorting(table) {
  const body = table.tBodies[0];
  const more = document.getElementById("more");
  let limit = body.rows.length > 20 ? 12 : Infinity;
  const trim = () => {
    [...body.rows].forEach((row, index) => (row.hidden = index >= limit));
    more.hidden = limit === Infinity;
    more.firstElementChild.textContent = `Showing the first ${limit} of ${body.rows.length} rows.`;
  };
  more.lastElementChild.addEventListener("click", () => {
    limit = Infinity;
    trim();
  });
  // A printout repeats a table's head on each page, but not the words of real buttons in it.
  for (const sorter of all(".sorter", table)) {
    sorter.setAttribute("role", "button");
    sorter.tabIndex = 0;
    sorter.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      sorter.click();
    });
  }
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

function setUpPicks(section) {
  const [tabs, picks] = [all(".tabs button", section), all(".pick", section)];
  const choose = (tab) =>
    picks.forEach((pick, index) => {
      pick.hidden = tabs[index] !== tab;
      tabs[index].setAttribute("aria-pressed", tabs[index] === tab);
    });
  for (const tab of tabs) {
    tab.hidden = false;
    tab.addEventListener("click", () => choose(tab));
  }
  choose(tabs[0]);
}

const codeOf = (button) => button.closest(".code").querySelector("pre");

function setUpCopying(button) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const code = codeOf(button);
    let copied = true;
    try {
      // With a line break at its end, a pasted command would run at once.
      await navigator.clipboard.writeText(code.textContent + (code.matches(".command") ? "" : "\n"));
    } catch {
      // A page served over plain HTTP has no clipboard interface.
      getSelection().selectAllChildren(code);
      copied = document.execCommand("copy");
    }
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

function setUpDownload(button) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const file = new Blob([`${codeOf(button).textContent}\n`], { type: "application/octet-stream" });
    const link = document.createElement("a");
    Object.assign(link, { href: URL.createObjectURL(file), download: button.dataset.download }).click();
  });
}

function setUpPoints(tip) {
  // The browser's own tooltip serves a reader without scripts, and would cover this one.
  for (const title of all(".point > title")) {
    title.parentNode.setAttribute("aria-label", title.textContent);
    title.remove();
  }
  let shown = null;
  let firstTouch = false;
  const show = (event) => {
    shown = event.target.closest?.(".point") ?? null;
    tip.hidden = !shown;
    if (!shown) return;
    const again = firstTouch && shown.matches("a") ? "\nTap again for its row." : "";
    tip.textContent = shown.getAttribute("aria-label") + again;
    const box = shown.getBoundingClientRect();
    const left = Math.min(box.left - tip.offsetWidth / 2, document.body.clientWidth - tip.offsetWidth - 4);
    const above = box.top - tip.offsetHeight - 8;
    tip.style.left = `${Math.max(4, left) + scrollX}px`;
    tip.style.top = `${(above > 40 ? above : box.bottom + 8) + scrollY}px`;
  };
  document.addEventListener("pointerover", (event) => event.pointerType === "touch" || show(event));
  document.addEventListener("focusin", show);
  document.addEventListener("keydown", (event) => {
    firstTouch = false;
    if (event.key === "Escape") tip.hidden = true;
  });
  document.addEventListener("pointerdown", (event) => {
    firstTouch = event.pointerType === "touch" && event.target.closest(".point") !== shown;
    show(event);
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#"]');
    if (!link) return;
    if (firstTouch && link.matches(".point")) return event.preventDefault();
    const target = document.getElementById(link.getAttribute("href").slice(1));
    target.hidden = false;
    target.closest("details")?.setAttribute("open", "");
    tip.hidden = true;
  });
}

all("#controls").forEach(setUpCapacity);
all("#trial-table").forEach(setUpSorting);
all("#change").forEach(setUpPicks);
all(".copy").forEach(setUpCopying);
all("[data-download]").forEach(setUpDownload);
all("#tip").forEach(setUpPoints);
