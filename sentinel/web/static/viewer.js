"use strict";
// The server draws every page. This keeps an open one up to date, and adds the keys, the theme and the copy buttons.
const byId = (id) => document.getElementById(id);
const root = document.documentElement;
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// Changes `old` into `fresh` in place, so that what is open, focused, selected or typed stays so.
function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.nodeName === "FORM") return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const keyOf = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const unused = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const nodes of unused.values()) for (const node of nodes) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) update(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}

const isAtEnd = () => innerHeight + scrollY >= root.scrollHeight - 40;
const stops = () => [...document.querySelectorAll("[data-stop]")];

function show(page) {
  if (page.getElementById("follow")?.dataset.run !== byId("follow").dataset.run) throw new Error("another server");
  const turns = () => document.querySelectorAll(".turn").length;
  const before = turns(), follows = before && scrollY > 0 && isAtEnd();
  const anchor = scrollY > 0 && stops().find((each) => each.getBoundingClientRect().top >= 0);
  const top = anchor && anchor.getBoundingClientRect().top;
  // A turn whose fate has changed is drawn anew in another group, where it must be as open as it was.
  for (const turn of page.querySelectorAll(".turn:has(details)")) {
    byId(turn.id)?.querySelectorAll("details").forEach((old, place) => turn.querySelectorAll("details")[place]?.toggleAttribute("open", old.open));
  }
  for (const id of ["views", "main", "follow"]) update(byId(id), page.getElementById(id));
  document.title = page.title;
  if (follows) scrollTo(0, root.scrollHeight);
  else if (anchor && byId(anchor.id)) scrollBy(0, byId(anchor.id).getBoundingClientRect().top - top);
  if (turns() > before && !isAtEnd()) byId("newer").hidden = false;
}

// A page that is not in sight asks for nothing. One that is not live is drawn again only until it is complete.
async function follow() {
  const tell = (textContent, className) => Object.assign(byId("live") ?? {}, { textContent, className });
  while (byId("live") || byId("wary") || byId("partial")) {
    while (document.hidden) await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
    const leaving = new AbortController(), { signal } = leaving, { state, address } = byId("follow").dataset;
    document.addEventListener("visibilitychange", () => leaving.abort(), { signal });
    try {
      if (byId("stopped").hidden) tell("Live", "ok");
      const known = byId("stopped").hidden && !byId("partial") ? state : ""; // otherwise there is nothing to wait for
      if (!(await fetch(`changes?after=${known}`, { signal })).ok) throw new Error("refused");
      const began = performance.now(), text = await (await fetch(address, { signal })).text();
      show(new DOMParser().parseFromString(text, "text/html"));
      byId("stopped").hidden = true;
      await pause(Math.max(performance.now() - began, 200) / 2); // a busy agent must not keep the server busy
    } catch {
      if (signal.aborted) continue;
      tell("Stopped", "warning");
      byId("stopped").hidden = false;
      await pause(3000);
    } finally {
      leaving.abort();
    }
  }
}

function step(way, among) {
  const top = (each) => each.getBoundingClientRect().top;
  const current = document.activeElement.closest("[data-stop]"), from = current ? top(current) : way > 0 ? 50 : 70;
  const next = way > 0 ? among.find((each) => top(each) > from) : among.findLast((each) => top(each) < from);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

const KEYS = {
  "/": () => (byId("words") ?? byId("find")).select(),
  j: () => step(1, stops()),
  k: () => step(-1, stops()),
  n: () => step(1, stops().filter((each) => each.matches(".flagged, .fated *"))),
  "[": () => document.querySelector("[rel=prev]")?.click(),
  "]": () => document.querySelector("[rel=next]")?.click(),
  ...Object.fromEntries([1, 2, 3, 4].map((place) => [place, () => byId("views").children[place - 1]?.click()])),
};

addEventListener("keydown", (event) => {
  if (event.key === "Escape") return event.target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "Enter" && event.target.matches(".turn")) event.target.querySelector("summary")?.click();
  if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("change", (event) => event.target.matches("select, [type=checkbox]") && event.target.form.requestSubmit());
addEventListener("scroll", () => isAtEnd() && (byId("newer").hidden = true));
addEventListener("click", async ({ target }) => {
  if (target.id === "newer") scrollTo(0, root.scrollHeight);
  if (target.id === "theme") {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  }
  if (target.matches(".command button")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
    await pause(1500);
    target.textContent = "Copy";
  }
});
addEventListener("DOMContentLoaded", () => {
  byId("theme").hidden = false;
  // In a narrow window, a timeline opens at its first critical mark.
  const grave = [...document.querySelectorAll(".mark.critical")].map((each) => each.getBoundingClientRect().left);
  if (grave.length) document.querySelector(".drawn").scrollBy(Math.min(...grave) - innerWidth / 4, 0);
  follow();
});
