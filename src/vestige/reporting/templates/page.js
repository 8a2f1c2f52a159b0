const list = document.getElementById("targets");
const controls = document.getElementById("controls");
const ranks = ["leaked", "exposed", "inconclusive", "not recovered", "clear", "never known", "not tested"];
const collator = new Intl.Collator(undefined, { numeric: true });
const rows = [...list.children].map((element) => {
  const cells = [...element.firstElementChild.children].map((cell) => cell.textContent.trim());
  const request = element.dataset.request;
  return { element, cells, request, text: fold(`${cells[0]} ${cells[1]} ${request}`) };
});

function fold(text) {
  return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
}

function filter() {
  const { words, verdict, route, request } = controls.elements;
  const wanted = fold(words.value).split(/\s+/);
  let shown = 0;
  for (const { element, cells, text, request: own } of rows) {
    element.hidden = !(
      wanted.every((word) => text.includes(word)) &&
      cells[2].startsWith(verdict.value) &&
      (!route.value || cells[route.value].startsWith("leaked")) &&
      (!request?.value || own === request.value)
    );
    shown += !element.hidden;
  }
  controls.elements.count.value = `${shown} of ${rows.length}`;
}

function sort(button, column) {
  const sign = button.dataset.order === "up" ? -1 : 1;
  for (const other of button.parentElement.children) delete other.dataset.order;
  button.dataset.order = sign > 0 ? "up" : "down";
  const rank = (row) => (column < 2 ? 0 : ranks.findIndex((word) => row.cells[column].startsWith(word)));
  rows.sort((a, b) => sign * (rank(a) - rank(b) || collator.compare(a.cells[column], b.cells[column])));
  list.append(...rows.map((row) => row.element));
}

controls.hidden = false;
controls.addEventListener("input", filter);
controls.addEventListener("change", filter);
controls.addEventListener("submit", (event) => event.preventDefault());
document.querySelectorAll("#columns button").forEach((button, at) => button.addEventListener("click", () => sort(button, at)));
filter();
