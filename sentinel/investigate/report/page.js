"use strict";
// Transcript text reaches the page only as `textContent`.
const PAGE = 100, PRINTED = 1000;
const [TIME, KIND, STATE, TEXT, DETAIL, SESSION, DEPTH, FLAGGED] = [0, 1, 2, 3, 4, 5, 6, 7];
const byId = (id) => document.getElementById(id);
const events = JSON.parse(byId("data").textContent);
let matching = events, first = 0, chosen = null;

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function draw(shown) {
  const rows = document.createDocumentFragment();
  for (const event of shown) {
    const row = add(rows, "tr", "", event === chosen ? "chosen" : event[FLAGGED] ? "flagged" : "");
    add(row, "td", event[TIME].slice(0, 23).replace("T", " "));
    add(row, "td", event[SESSION], "session");
    add(row, "td", event[KIND]);
    const state = add(row, "td", "");
    if (event[STATE]) add(state, "span", event[STATE], event[STATE].startsWith("exit") ? "aside" : `badge ${event[STATE]}`);
    const what = add(row, "td", "");
    what.style.paddingLeft = `${14 + 12 * event[DEPTH]}px`;
    add(what, ["call", "process"].includes(event[KIND]) ? "code" : "span", event[TEXT]);
    what.append(" ");
    add(what, "span", event[DETAIL], "aside");
  }
  byId("rows").replaceChildren(rows);
}

const number = (count) => count.toLocaleString("en");

function turn(to) {
  first = Math.max(to, 0);
  const last = Math.min(first + PAGE, matching.length);
  draw(matching.slice(first, last));
  byId("count").textContent = number(matching.length) + (matching.length < events.length ? ` of ${number(events.length)}` : "");
  byId("range").textContent = last ? `${number(first + 1)} to ${number(last)}` : "No event matches.";
  byId("earlier").hidden = byId("later").hidden = matching.length <= PAGE;
  byId("earlier").disabled = first === 0;
  byId("later").disabled = last === matching.length;
}

// A long section shows its first items, the flagged ones before the others, until it is unfolded.
function fold(section) {
  const items = [...section.querySelectorAll("[data-item]")].filter((item) => !item.hidden);
  const flagged = items.filter((item) => item.dataset.item === "flagged");
  const shown = new Set([...new Set([...flagged, ...items])].slice(0, Number(section.dataset.fold)));
  for (const item of items) item.classList.toggle("folded", !shown.has(item));
  section.querySelector(".unfold")?.remove();
  if (items.length > shown.size) {
    add(section, "button", `Show all ${number(items.length)}`, "unfold").addEventListener("click", () => unfold(section));
  }
}

function unfold(section) {
  section.dataset.fold = Infinity;
  fold(section);
}

function filter() {
  const words = byId("text").value.toLowerCase().split(/\s+/).filter(Boolean);
  const kind = byId("kind").value, flagged = byId("flagged").checked;
  const has = (text) => words.every((word) => text.includes(word));
  const textOf = (event) => (event.lowered ??= event.slice(TIME, DEPTH).join(" ").toLowerCase());
  matching = events.filter(
    (event) => (!kind || event[KIND] === kind) && (!flagged || event[FLAGGED]) && (!words.length || has(textOf(event))),
  );
  for (const item of document.querySelectorAll("[data-item]")) {
    item.hidden = (flagged && item.dataset.item !== "flagged") || (words.length > 0 && !has(item.textContent.toLowerCase()));
  }
  document.querySelectorAll("[data-fold]").forEach(fold);
  byId("filtered").hidden = !(words.length || kind || flagged);
  turn(0);
}

byId("filters").hidden = byId("theme").hidden = false;
byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
for (const [id, step] of [["earlier", -PAGE], ["later", PAGE]]) {
  byId(id).addEventListener("click", () => {
    turn(first + step);
    byId("events").scrollIntoView();
  });
}
byId("theme").addEventListener("click", () => {
  const settings = document.documentElement.dataset;
  const dark = settings.theme ? settings.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  settings.theme = dark ? "light" : "dark";
});
document.querySelector(".lanes")?.addEventListener("click", (click) => {
  const mark = click.target.closest("[data-time]");
  if (!mark) return;
  if (mark.getAttribute("href") !== "#events") unfold(byId("findings"));
  byId("filters").reset();
  filter();
  const place = events.findIndex((event) => event[TIME] >= mark.dataset.time);
  chosen = events[place];
  turn(events.length > PAGE ? place - 3 : 0);
});
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll(".finding details")) details.open = true;
  const all = matching.length <= PRINTED, shown = all ? matching : matching.filter((event) => event[FLAGGED]).slice(0, PRINTED);
  draw(shown);
  byId("range").textContent = all ? "" : `Only ${number(shown.length)} flagged events are printed.`;
});
addEventListener("afterprint", () => turn(first));
filter();
