"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const ASPECTS = ["output", "input_grad", "param_grad", "state", "init", "names", "refusal"];
// The worst first: the words for it, and its mark in the matrix.
const STANDINGS = {
  broken: ["build failed or error", "!"],
  crash: ["crashes", "crash"],
  differ: ["differs", "✗"],
  minor: ["differs only in low severity", "○"],
  lenient: ["only lacks a check", "△"],
  unchecked: ["not checked", "?"],
  absent: ["absent in C++", "–"],
  agree: ["agrees", "✓"],
};
const ORDER = Object.keys(STANDINGS);
const ROWS_AT_ONCE = 300, CALLS_OF_A_CASE = 20;
const byId = (id) => document.getElementById(id);

function element(tag, attributes, ...children) {
  const isSvg = ["svg", "polyline", "line", "rect", "text"].includes(tag);
  const made = document.createElementNS(`http://www.w3.org/${isSvg ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null && child !== ""));
  return made;
}

const worst = (standings) => ORDER.find((standing) => standings.includes(standing));
const kindOf = (difference) => difference.cause?.kind ?? "unexplained";

const entries = new Map(data.entries.map((entry) => [entry.cause.id, entry]));
// What nothing explains comes first.
const SEVERITIES = ["unexplained", "high", "medium", "low"];
const severityOf = ({ cause }) => (cause ? cause.severity || entries.get(cause.id)?.cause.severity || "medium" : "unexplained");
const gravity = (differences) => Math.min(SEVERITIES.length, ...differences.map((item) => SEVERITIES.indexOf(severityOf(item))));
const badge = (severity) => element("span", { class: `badge ${severity}` }, severity);
const linkTo = (cause) => (entries.has(cause.id) ? element("a", { href: `#${cause.id}` }, cause.id) : cause.id);
const causeLine = (label, cause) => element("p", {}, element("b", {}, label), badge(severityOf({ cause })), " ", linkTo(cause), `: ${cause.text}`);

function standingOfDifference(difference) {
  if (kindOf(difference) === "faulty_case") return "agree";
  if (difference.python_raises && (!difference.is_fatal || severityOf(difference) === "low")) return "lenient";
  return severityOf(difference) === "low" ? "minor" : difference.is_fatal ? "crash" : "differ";
}

// Older releases wrote "skipped".
const UNCHECKED = ["unproven", "skipped"];

function standingOfCase(result) {
  if (["build_error", "error"].includes(result.status)) return "broken";
  if (result.status === "absent") return "absent";
  if (UNCHECKED.includes(result.status) || (result.status === "agree" && !result.proving_samples)) return "unchecked";
  if (result.status === "agree") return "agree";
  const found = worst(result.differences.map(standingOfDifference)) ?? (result.status === "differ" ? "differ" : "crash");
  return found === "agree" ? "unchecked" : found;  // a faulty case says nothing of libtorch
}

// One case that proves something is enough to outweigh another that proves nothing.
function standingOfCases(cases) {
  const standings = cases.map((result) => result.standing);
  const isProven = standings.includes("agree") && !cases.some((result) => UNCHECKED.includes(result.status));
  return worst(isProven ? standings.filter((standing) => standing !== "unchecked") : standings) ?? "unchecked";
}

const devices = [...new Set(data.cases.map((result) => result.device))].sort();
const apis = new Map();
for (const result of data.cases) {
  result.standing = standingOfCase(result);
  if (!apis.has(result.api)) apis.set(result.api, { name: result.api, cases: [] });
  apis.get(result.api).cases.push(result);
}
for (const api of apis.values()) {
  api.on = new Map(devices.map((device) => [device, api.cases.filter((result) => result.device === device)]));
  api.standing = worst([...api.on.values()].map(standingOfCases));
  api.differences = api.cases.flatMap((result) => result.differences);
  api.gravity = api.standing === "broken" ? -1 : gravity(api.differences.filter((item) => kindOf(item) !== "faulty_case"));
  const words = api.differences.map((item) => [item.call, item.where, item.cause?.id, item.cause?.text]);
  api.words = [api.name, api.cases.map((result) => result.id), words].join(" ").toLowerCase();
}
const rows = [...apis.values()].sort((a, b) => a.gravity - b.gravity || ORDER.indexOf(a.standing) - ORDER.indexOf(b.standing) || a.name.localeCompare(b.name));

function cells(cases) {
  const whole = standingOfCases(cases);
  const cell = (standing, text, attributes) => element("td", { class: standing, title: STANDINGS[standing][0], ...attributes }, text);
  const differences = cases.flatMap((result) => result.differences);
  if (["broken", "absent", "unchecked"].includes(whole) || (whole !== "agree" && !differences.length)) {
    const isBuild = cases.some((result) => result.status === "build_error");
    return [cell(whole, whole === "broken" ? (isBuild ? "build failed" : "error") : STANDINGS[whole][0], { colspan: ASPECTS.length })];
  }
  return ASPECTS.map((aspect) => {
    const own = differences.filter((item) => item.aspect === aspect).map(standingOfDifference);
    const isCompared = cases.some((result) => result.aspects.includes(aspect) || (aspect === "output" && result.proving_samples));
    const standing = worst(own) ?? (isCompared ? "agree" : null);
    if (!standing) return element("td", { title: "nothing was compared" });
    return cell(standing, STANDINGS[standing][1] + (standing === "crash" && own.includes("differ") ? " ✗" : ""));
  });
}

function curves([python, cpp]) {
  const finite = [...python, ...cpp].filter((value) => value !== null);
  const low = Math.min(...finite), high = Math.max(...finite);
  const x = (step) => 70 + (step * 470) / Math.max(python.length - 1, 1);
  const y = (value) => 130 - ((value - low) * 110) / (high - low || 1);
  const line = (values, side) => element("polyline", {
    class: side, points: values.flatMap((value, step) => (value === null ? [] : `${x(step)},${y(value)}`)).join(" "),
  });
  const label = (left, top, text, anchor, side = "") => element("text", { x: left, y: top, "text-anchor": anchor, class: side }, text);
  return element("svg", { viewBox: "0 0 560 155", role: "img", "aria-label": "Both sides, step by step" },
    ...[low, high].flatMap((value) => [
      element("line", { x1: 70, x2: 540, y1: y(value), y2: y(value) }), label(64, y(value) + 4, value.toPrecision(4), "end"),
    ]),
    label(70, 148, "step 1", "start"), label(540, 148, `step ${python.length}`, "end"),
    label(490, 12, "Python", "end", "python"), label(540, 12, "C++", "end", "cpp"), line(python, "python"), line(cpp, "cpp"));
}

function errorByLayer(layers) {
  const ordered = [...layers].sort((a, b) => a.finished - b.finished);
  const width = (error) => 2 + 16 * Math.min(Math.max(Math.log10(error || 1e-9) + 9, 0), 10);
  return element("svg", { viewBox: `0 0 560 ${16 * ordered.length}`, role: "img", "aria-label": "The error of each layer, on a log scale" },
    ...ordered.flatMap((layer, row) => {
      const size = layer.error === null ? 2 : width(layer.error);
      const words = layer.standing === "not_seen" ? "not seen in C++" : layer.error?.toExponential(0) ?? "";
      return [
        element("text", { x: 250, y: 16 * row + 12, "text-anchor": "end" }, (layer.name || layer.type).slice(-44)),
        element("rect", { class: layer.standing, x: 256, y: 16 * row + 2, width: size, height: 12 }),
        element("text", { x: 262 + size, y: 16 * row + 12 }, words + ({ first: " ← first to differ", outlier: " ← stands out" }[layer.standing] ?? "")),
      ];
    }));
}

function callCard(differences) {
  const first = differences[0];
  const mode = first.is_of_module && first.mode !== "as_built" ? `, in ${first.mode} mode` : "";
  const causes = new Map(differences.map((item) => [item.cause?.id, item.cause]));
  const plotted = differences.find((item) => item.curves.length);
  return element("article", {},
    element("div", { class: "calls" },
      element("b", { class: "python" }, `Python${mode}`), element("b", { class: "cpp" }, "C++"),
      element("pre", {}, first.call), element("pre", {}, first.cpp_call)),
    first.variation ? element("p", {}, element("b", {}, "varied "), first.variation) : null,
    ...differences.slice(0, 4).map((item) => element("p", {}, element("b", {}, `${item.aspect} ${item.where} `), item.detail,
      ...[["in Python", item.python_line], ["in C++", item.cpp_line], ["and in", item.other_cpp_line],
        [item.diagnosis?.proven ? "cause" : "possible cause, not proven", item.diagnosis?.text]]
        .filter(([, text]) => text).flatMap(([label, text]) => [element("br", {}), element("b", {}, `${label} `), text]))),
    differences.length > 4 ? element("p", { class: "note" }, `and ${differences.length - 4} more`) : null,
    ...[...causes.values()].map((cause) => (cause ? causeLine("Cause ", cause) : element("p", { class: "note" }, "No known difference explains it."))),
    plotted ? curves(plotted.curves) : null,
    first.case ? element("pre", {}, first.case) : null);
}

function caseDetails(result) {
  const calls = new Map();
  for (const item of result.differences) {
    const key = `${item.call} ${item.mode}`;
    calls.set(key, [...(calls.get(key) ?? []), item]);
  }
  const hasCurves = (items) => items.some((item) => item.curves.length);
  const ordered = [...calls.values()].sort((a, b) => gravity(a) - gravity(b) || hasCurves(b) - hasCurves(a));
  return [
    element("h3", {}, `${result.id} on ${result.device} `,
      element("span", { class: `badge ${result.standing}` }, STANDINGS[result.standing][0]),
      element("small", {}, ` ${result.differing_samples} of ${result.samples} calls differ`)),
    result.message ? element("pre", {}, result.message) : "",
    ...result.suspects.map((cause) => causeLine("Suspect ", cause)),
    result.layers.length ? errorByLayer(result.layers) : "",
    ...ordered.slice(0, CALLS_OF_A_CASE).map(callCard),
    ...[...result.notes, ...(result.missing_options.length ? [`C++ lacks: ${result.missing_options.join(", ")}`] : [])]
      .map((note) => element("p", { class: "note" }, note)),
  ];
}

function showDetails(row, ...children) {
  document.querySelector('[aria-selected="true"]')?.removeAttribute("aria-selected");
  row?.setAttribute("aria-selected", "true");
  byId("details").replaceChildren(...children);
  byId("details").scrollTop = 0;
}

function select(api, row) {
  const cases = [...api.cases].sort((a, b) => ORDER.indexOf(a.standing) - ORDER.indexOf(b.standing));
  showDetails(row, element("h2", {}, api.name), ...cases.flatMap(caseDetails));
  if (location.hash) history.replaceState(null, "", location.href.split("#")[0]);
}

function showEntry({ cause, rows: said, code }) {
  const text = (label, value) => (value.startsWith("https://") ? element("a", { href: value }, value) : label === "call" ? element("pre", {}, value) : value);
  const items = rows.flatMap((api) => api.differences).filter((item) => item.cause?.id === cause.id);
  const plotted = items.find((item) => item.curves.length);
  showDetails(null, element("h2", {}, `${cause.id} `, badge(cause.severity)), element("p", {}, cause.text),
    element("dl", {}, ...Object.entries(said).flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, text(label, value))])),
    code ? element("pre", {}, code) : "", plotted ? callCard([plotted]) : "");
}

function showOverview() {
  showDetails(null, element("h2", {}, "Known causes, the worst first"), ...data.entries.map(({ cause, apis: named }) =>
    element("article", {}, badge(cause.severity), " ", linkTo(cause), element("p", {}, cause.text), element("p", { class: "note" }, named.join(", ")))));
}

function followLink() {
  const entry = entries.get(location.hash.slice(1));
  if (entry) showEntry(entry);
  else if (location.hash === "#causes") showOverview();
  else return;
  byId("details").scrollIntoView({ block: "nearest" });
}

let wantedStanding = "";
function render(limit = ROWS_AT_ONCE) {
  const [aspect, device, kind, severity] = ["aspect", "device", "kind", "severity"].map((id) => byId(id).value);
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const shown = device ? [device] : devices;
  const found = rows.filter((api) =>
    words.every((word) => api.words.includes(word))
    && (!wantedStanding || wantedStanding === (device ? standingOfCases(api.on.get(device)) : api.standing))
    && (!(aspect || kind || severity) || shown.some((one) => api.on.get(one).some((result) => result.differences.some(
      (item) => (!aspect || item.aspect === aspect) && (!kind || kindOf(item) === kind) && (!severity || severityOf(item) === severity))))));
  document.querySelector("thead").replaceChildren(
    element("tr", {}, element("th", { rowspan: 2 }, "API"), ...shown.map((one) => element("th", { colspan: ASPECTS.length }, one))),
    element("tr", {}, ...shown.flatMap(() => ASPECTS.map((name) => element("th", {}, name.replace("_", " "))))));
  const made = found.slice(0, limit).map((api) => {
    const row = element("tr", { tabindex: 0 }, element("th", { scope: "row", "data-severity": SEVERITIES[api.gravity] ?? "" }, api.name), ...shown.flatMap((one) => cells(api.on.get(one))));
    row.onclick = () => {
      select(api, row);
      byId("details").scrollIntoView({ block: "nearest" });  // on a narrow screen it lies below
    };
    row.onkeydown = (event) => event.key === "Enter" && row.onclick();
    return row;
  });
  document.querySelector("tbody").replaceChildren(...made);
  byId("count").textContent = `${found.length} of ${rows.length} APIs`;
  byId("more").hidden = found.length <= limit;
  byId("more").textContent = `Show more of the other ${found.length - limit}`;
  byId("more").onclick = () => render(limit + 3 * ROWS_AT_ONCE);
  if (limit > ROWS_AT_ONCE) return;
  if (made.length) select(found[0], made[0]);
  else byId("details").replaceChildren(element("p", { class: "note" }, "No API matches."));
}

const calls = data.cases.reduce((sum, result) => sum + result.samples, 0);
Object.assign(byId("about"), { textContent: data.about, hidden: !data.about });
byId("platform").textContent = `torch ${data.torch.join(", ")} on ${devices.join(", ")}; ${data.cases.length} cases, ${calls.toLocaleString("en")} calls`;
byId("warning").hidden = !data.broken.length;
byId("warning").textContent = `Trust none of these results: the self-check ${data.broken[0]} failed.`;
for (const standing of ORDER) {
  const count = rows.filter((api) => api.standing === standing).length;
  const button = element("button", { class: standing, "aria-pressed": false }, element("b", {}, `${count}`), ` ${STANDINGS[standing][0]}`);
  button.onclick = () => {
    wantedStanding = wantedStanding === standing ? "" : standing;
    for (const other of byId("totals").children) other.setAttribute("aria-pressed", other === button && !!wantedStanding);
    render();
  };
  byId("totals").append(button);
}
const kinds = [...new Set(rows.flatMap((api) => api.differences.map(kindOf)))].sort();
for (const [id, values] of Object.entries({ aspect: ASPECTS, device: devices, kind: kinds, severity: SEVERITIES })) {
  byId(id).append(...values.map((value) => element("option", { value }, value.replace("_", " "))));
  byId(id).onchange = () => render();
}
byId("search").oninput = () => render();
byId("overview").hidden = !entries.size;
const linked = location.hash;
render();
if (linked) location.replace(linked);
else if (entries.size && rows[0].gravity > 0) showOverview();
addEventListener("hashchange", followLink);
followLink();
