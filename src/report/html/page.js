// @ts-check
"use strict";
/**
 * @typedef {[texts: number[], line: number]} Finding The texts are its rule, action, message, field and remedy.
 * @typedef {{cluster: string, namespace: string, kind: string, name: string, verdict: string, file: string,
 *   words: string, failing: number, findings: Finding[]}} Item
 * @typedef {Record<"search" | "result" | "rule" | "namespace" | "cluster", string>} Filters
 */
const PAGE = 50;
const FILTERS = /** @type {const} */ (["search", "result", "rule", "namespace", "cluster"]);
const VERDICTS = ["denied", "warned", "allowed", "excluded"];

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const form = /** @type {HTMLFormElement} */ (byId("filters"));
const control = (/** @type {string} */ name) => /** @type {HTMLSelectElement} */ (form.elements.namedItem(name));

/** @type {{texts: string[], objects: [number[], Finding[]][]}} */
const { texts, objects } = JSON.parse(byId("data").textContent ?? "");
const lowerCase = texts.map((text) => text.toLowerCase());
const ruleOf = (/** @type {Finding} */ finding) => texts[finding[0][0]];
const actionOf = (/** @type {Finding} */ finding) => texts[finding[0][1]];
const isFailing = (/** @type {Finding} */ finding) => actionOf(finding) === "denied" || actionOf(finding) === "warned";

/** @type {Item[]} Worst first. */
const items = objects
  .map(([indices, findings]) => {
    const [cluster, given, kind, name, verdict, file] = indices.map((index) => texts[index]);
    const words = `${cluster} ${kind} ${given}/${name} ${file}`.toLowerCase();
    const namespace = given || (form.dataset.noNamespace ?? "");
    return { cluster, namespace, kind, name, verdict, file, words, failing: findings.filter(isFailing).length, findings };
  })
  .sort((a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) || b.failing - a.failing);

/** @type {Item[]} */
let matches = [];
let shown = 0;

/**
 * Strings become text nodes, so nothing from a cluster is ever read as markup.
 * @param {string} tag @param {string} className @param {...(Node | string)} children @returns {HTMLElement}
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @returns {Filters} */
function filters() {
  return /** @type {Filters} */ (Object.fromEntries(FILTERS.map((name) => [name, control(name).value])));
}

/** The findings that the filters are about. @param {Item} item @param {Filters} wanted @returns {Finding[]} */
function findingsOf(item, { rule, result }) {
  if (!rule && result !== "exempted") return item.findings;
  return item.findings.filter((it) => (!rule || ruleOf(it) === rule) && (result !== "exempted" || actionOf(it) === "exempted"));
}

/** @param {Filters} wanted @returns {(item: Item) => boolean} */
function matcher(wanted) {
  const { search, result, rule, namespace, cluster } = wanted;
  const terms = search.toLowerCase().split(/\s+/).filter(Boolean);
  const isInText = terms.map((term) => lowerCase.map((text) => text.includes(term)));
  return (item) => {
    const hasResult = ["", "exempted", item.verdict].includes(result) || (result === "failing" && item.failing > 0);
    if (!hasResult || (namespace && item.namespace !== namespace) || (cluster && item.cluster !== cluster)) return false;
    const findings = findingsOf(item, wanted);
    if ((rule || result === "exempted") && findings.length === 0) return false;
    return terms.every((term, index) => {
      const has = isInText[index];
      return item.words.includes(term) || findings.some(([[rule, , message, field]]) => has[rule] || has[message] || has[field]);
    });
  };
}

/** @param {Item} item @param {Finding} finding @returns {HTMLElement} */
function findingView(item, [indices, line]) {
  const [rule, action, message, field, remedy] = indices.map((index) => texts[index]);
  const facts = element("dl", "");
  const place = item.file && line ? `${item.file}:${line}` : "";
  // A path breaks after a dot, and not inside a word.
  const code = (/** @type {string} */ text) => element("code", "", ...text.split(/(?<=[./])/).flatMap((part) => [part, element("wbr", "")]));
  const add = (/** @type {string} */ label, /** @type {Node | string} */ value) => facts.append(element("dt", "", label), element("dd", "", value));
  add(action === "mutated" ? "Change" : "Problem", message.replace(` (${field})`, ""));
  if (field) add("Field", code(field));
  if (place) add("File", code(place));
  if (remedy) add("Remedy", remedy);
  return element("div", "finding", element("span", `tag ${action}`, action), element("strong", "", rule), facts);
}

/** @param {Item} item @returns {HTMLElement} */
function itemView(item) {
  const findings = findingsOf(item, filters());
  const place = [control("cluster").length > 2 ? item.cluster : "", item.namespace, item.file].filter(Boolean).join(" · ");
  const summary = element(
    "summary",
    "",
    element("span", `tag ${item.verdict}`, item.verdict === "allowed" ? "compliant" : item.verdict),
    element("span", "", element("strong", "", item.name), " ", element("span", "quiet", item.kind)),
    element("span", "quiet", place),
    element("span", "quiet", [...new Set(findings.map(ruleOf))].join(", ")),
  );
  const details = element("details", "", summary);
  const fill = () => {
    for (const finding of findings) details.append(findingView(item, finding));
    if (findings.length === 0) details.append(element("p", "finding quiet", "No findings."));
  };
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

/** @returns {HTMLElement[]} */
function showMore() {
  const views = matches.slice(shown, shown + PAGE).map(itemView);
  byId("list").append(...views);
  shown += views.length;
  byId("more").hidden = shown === matches.length;
  return views;
}

/** @returns {void} */
function refresh() {
  const wanted = filters();
  matches = items.filter(matcher(wanted));
  shown = 0;
  byId("list").replaceChildren(matches.length ? "" : element("p", "empty", "Nothing matches these filters."));
  byId("count").textContent = `${matches.length.toLocaleString("en")} of ${items.length.toLocaleString("en")}`;
  showMore();
  // So that a view can be reloaded, and sent to somebody.
  const query = new URLSearchParams(Object.entries(wanted).filter(([, value]) => value));
  history.replaceState(null, "", `#${query}`);
}

/** @param {(name: string) => string | null | undefined} valueOf @returns {void} */
function setFilters(valueOf) {
  for (const name of FILTERS) control(name).value = valueOf(name) ?? "";
  refresh();
}

/** @param {string} name @param {Iterable<string>} values @returns {void} */
function offer(name, values) {
  for (const value of [...new Set(values)].filter(Boolean).sort()) control(name).add(new Option(value, value));
}

/** @returns {void} */
function offerThemes() {
  const button = byId("theme");
  let isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const label = () => (button.textContent = isDark ? "Light" : "Dark");
  button.addEventListener("click", () => {
    isDark = !isDark;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    label();
  });
  label();
  button.hidden = false;
}

const shortcuts = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-rule], [data-result], [data-namespace], [data-cluster]"));
for (const shortcut of shortcuts) {
  shortcut.addEventListener("click", () => {
    setFilters((name) => shortcut.dataset[name]);
    byId("objects").scrollIntoView();
    byId("list").querySelector("summary")?.focus({ preventScroll: true });
  });
}
offer("rule", items.flatMap((item) => item.findings.map(ruleOf)));
offer("namespace", items.map((item) => item.namespace));
offer("cluster", [...shortcuts].map((shortcut) => shortcut.dataset.cluster ?? ""));
offerThemes();
for (const name of FILTERS) control(name).addEventListener(name === "search" ? "input" : "change", refresh);
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => setFilters(() => ""));
byId("more").addEventListener("click", () => showMore()[0]?.querySelector("summary")?.focus());
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === control("search")) return;
  event.preventDefault();
  control("search").focus();
});
form.hidden = false;
setFilters((name) => new URLSearchParams(location.hash.slice(1)).get(name));
