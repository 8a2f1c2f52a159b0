const PAGE = 50;
const RANKS = ["leaked", "exposed", "inconclusive", "not recovered", "clear", "never known", "not tested"];
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&#34;": '"', "&#39;": "'" };

function fold(text) {
  return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
}

function build(evidence) {
  const source = evidence.querySelector(":scope > noscript");
  if (source) source.outerHTML = source.textContent;
}

function targetList(table, controls, more) {
  const collator = new Intl.Collator(undefined, { numeric: true });
  const rows = [...table.tBodies].map((element) => ({ element, source: element.querySelector("noscript") }));
  const fields = [...controls.querySelectorAll("input, select")];
  let room = PAGE;

  function textOf(row) {
    const evidence = (row.source?.textContent ?? "").replace(/<\/?mark>/g, "").replace(/<[^>]*>/g, " ");
    const cells = [...row.element.rows[0].cells].map((cell) => cell.textContent).join(" ");
    return fold(`${cells} ${evidence.replace(/&#?\w+;/g, (entity) => ENTITIES[entity] ?? entity)}`);
  }

  function filter() {
    const { words, verdict, route, request, count } = controls.elements;
    const wanted = fold(words.value).split(/\s+/).filter(Boolean);
    let found = 0;
    for (const row of rows) {
      const own = row.element.dataset;
      const fits =
        (!verdict.value || own.verdict === verdict.value) &&
        (!route.value || own.route.split(" ").includes(route.value)) &&
        (!request?.value || own.request === request.value) &&
        wanted.every((word) => (row.text ??= textOf(row)).includes(word));
      found += fits;
      row.element.classList.toggle("out", !fits || found > room);
    }
    count.value = `${found} of ${rows.length}`;
    more.hidden = found <= room;
    more.textContent = `Show the other ${found - room}`;
  }

  function sort(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    for (const row of rows) {
      const cell = row.element.rows[0].cells[heading.cellIndex];
      row.key = cell.querySelector(".badge") ? String(RANKS.indexOf(cell.textContent)) : cell.textContent;
    }
    rows.sort((a, b) => sign * collator.compare(a.key, b.key));
    table.append(...rows.map((row) => row.element));
    filter();
  }

  // A browser refills a form after Back without telling the page. So the form forgets, and the page remembers.
  function restore() {
    for (const field of fields) field.value = history.state?.[field.name] ?? "";
    filter();
  }

  function changed() {
    room = PAGE;
    filter();
    history.replaceState(Object.fromEntries(fields.map((field) => [field.name, field.value])), "");
  }

  controls.hidden = false;
  controls.addEventListener("input", changed);
  controls.addEventListener("change", changed);
  controls.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", () => {
    room = Infinity;
    filter();
  });
  for (const heading of table.tHead.rows[0].cells) heading.firstChild.addEventListener("click", () => sort(heading));
  table.addEventListener("toggle", (event) => build(event.target), true);
  table.querySelectorAll(".evidence[open]").forEach(build);
  addEventListener("pageshow", restore);
  restore();
}

const table = document.getElementById("targets");
if (table) targetList(table, document.getElementById("controls"), document.getElementById("more"));

// Paper cannot be clicked open. A target's evidence stays as it is, or a record would run to thousands of pages.
let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details:not([open])")].filter((one) => !one.closest(".target"));
  opened.forEach((one) => (one.open = true));
});
addEventListener("afterprint", () => opened.forEach((one) => (one.open = false)));
