// The address says what is shown: #passes/3, #graph, #kernel12, #memory.
// Text from the module enters the page only as text nodes, or inside Graphviz's escaped SVG.

const { stages, graphs, plans, colours } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const CONTEXT = 3, CHUNK = 100, LINE_HEIGHT = 18;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const note = (text) => element("p", { className: "note" }, text);
const number = (n) => n.toLocaleString("en");
const time = (s) => (s >= 1 ? `${s.toFixed(2)} s` : `${(s * 1e3).toFixed(s < 0.1 ? 1 : 0)} ms`);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${+(n / 1024 ** power).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function unpack(text) {
  const packed = new Blob([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Listings

/** The module after a stage, with the lines that it removed. */
async function linesAfter(at) {
  const latest = stages.slice(0, at + 1).findLast((stage) => stage.lines);
  let count = 0;
  const lines = (latest ? (await unpack(latest.lines)).split("\n") : []).map((line) => ({
    sign: line[0], text: line.slice(1), number: line[0] == "-" ? "" : ++count,
  }));
  return latest == stages[at] ? paired(lines) : withoutChanges(lines);
}

/** Where some lines give way to as many others, each learns its counterpart. */
function paired(lines) {
  for (const { index, 1: gone, 2: come } of lines.map((line) => line.sign).join("").matchAll(/(-+)(\+*)/g)) {
    for (let at = index; gone.length == come.length && at < index + gone.length; at++) {
      [lines[at].other, lines[at + gone.length].other] = [lines[at + gone.length].text, lines[at].text];
    }
  }
  return lines;
}

const withoutChanges = (lines) =>
  lines.filter((line) => line.sign != "-").map((line) => ({ ...line, sign: " ", other: null }));

const TOKEN = /("(?:[^"\\]|\\.)*")|([%@][\w$.-]+)|(tensor<[^>]*>(?:[^>]*\]>)?)|\b([a-z]\w*\.[a-z]\w*)/g;

function* highlighted(text) {
  for (const [at, part] of text.split(TOKEN).entries()) {
    const className = ["", "string", "value", "type", "op"][at % 5];
    if (part) yield className ? element("span", { className }, part) : part;
  }
}

/** Marks the words between those that `text` starts and ends with in common with `other`. */
function marked(text, other) {
  if (!other) return highlighted(text);
  const [ours, theirs] = [text, other].map((line) => line.split(/(?<= )(?=[^ ])|(?=[,}] )/));
  const isSame = (at) => ours.at(at).replace(/%\d+/g, "") == theirs.at(at).replace(/%\d+/g, "");
  const most = Math.min(ours.length, theirs.length);
  let head = 0, tail = 0;
  while (head < most && isSame(head)) head++;
  while (head + tail < most && isSame(-1 - tail)) tail++;
  const part = (start, end) => highlighted(ours.slice(start, end).join("")), end = ours.length - tail;
  return [...part(0, head), element("mark", {}, ...part(head, end)), ...part(end)];
}

/** A chunk holds plain text, which the browser can search, until it comes into view. */
const painter = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    painter.unobserve(target);
    target.replaceChildren(...target.lines.map(({ sign, text, number, other }) => {
      const row = element("div", { className: { "+": "plus", "-": "minus" }[sign] ?? "" });
      row.dataset.mark = `${number} ${sign.replace(" ", "\u00a0")}`;
      row.append(...marked(text, other));
      return row;
    }));
  }
});

function* chunks(lines) {
  for (let start = 0; start < lines.length; start += CHUNK) {
    const own = lines.slice(start, start + CHUNK);
    const chunk = element("div", { className: "lines", lines: own }, own.map((x) => x.text).join("\n"));
    chunk.style.containIntrinsicHeight = `auto ${own.length * LINE_HEIGHT}px`;
    painter.observe(chunk);
    yield chunk;
  }
}

function* folded(lines) {
  let start = 0;
  for (let at = 0, from = 0; at <= lines.length; at++) {
    if (lines[at]?.sign == " ") continue;
    const first = from && from + CONTEXT, end = at == lines.length ? at : at - CONTEXT;
    if (end - first > CONTEXT) {
      const fold = element("button", { className: "fold" }, `${number(end - first)} unchanged lines`);
      fold.onclick = () => fold.replaceWith(...chunks(lines.slice(first, end)));
      yield* [...chunks(lines.slice(start, first)), fold];
      start = end;
    }
    from = at + 1;
  }
  yield* chunks(lines.slice(start));
}

// Passes

const finished = stages.filter((stage) => "ops" in stage);
const failure = stages.findIndex((stage) => stage.error);
let currentStage = Math.max(failure, 0);

function listStages() {
  const longest = largest(finished.map((stage) => stage.seconds));
  const cell = (className, ...children) => element("td", { className }, ...children);
  byId("stages").append(...stages.map((stage, at) => {
    const isDone = "ops" in stage, href = `#passes/${at}`;
    const row = element("tr", { onclick: () => (location.hash = href) });
    row.append(cell(stage.error ? "failed" : at && !stage.lines ? "skipped" : "", element("a", { href }, stage.name)));
    if (!isDone) {
      const text = stage.error ? "failed" : "not run";
      row.append(element("td", { className: stage.error ? "failed" : "skipped", colSpan: 5 }, text));
      return row;
    }
    row.append(
      cell("", time(stage.seconds)),
      cell("share", element("div", { style: `width: ${(100 * stage.seconds) / longest}%` })),
      cell("", number(stage.ops)),
      cell("added", stage.added ? `+${number(stage.added)}` : ""),
      cell("removed", stage.removed ? `−${number(stage.removed)}` : ""),
    );
    return row;
  }));
  const [first, last] = [finished[0], finished.at(-1)];
  if (failure >= 0) {
    byId("summary").append(element("span", { className: "failed" }, `${stages[failure].name} failed`));
  } else {
    const kernels = last.kernels ? ` in ${number(last.kernels)} kernels` : "";
    const seconds = sum(finished.slice(1).map((stage) => stage.seconds));
    byId("summary").append(`${number(first.ops)} ops → ${number(last.ops)}${kernels} · ${time(seconds)} in passes`);
  }
}

async function showStage(at = currentStage) {
  const stage = stages[(currentStage = at)], shown = [];
  [...byId("stages").rows].forEach((row, n) => row.classList.toggle("current", n == at));
  byId("options").textContent = stage.options || "The module as it was read";
  const lines = "ops" in stage || stage.error ? await linesAfter(at) : [];
  if (at != currentStage) return;
  painter.disconnect();
  const wantsChanges = at && document.querySelector("[name=lines]:checked").value == "changes";
  if (stage.error) {
    shown.push(element("pre", { className: "error" }, stage.error));
    if (at) shown.push(note("The module before this pass:"));
  } else if (!("ops" in stage)) {
    shown.push(note("An earlier step failed."));
  } else if (!stage.lines) {
    shown.push(note("This pass changed nothing."));
  }
  shown.push(...(wantsChanges && !stage.error ? folded(lines) : chunks(withoutChanges(lines))));
  byId("listing").replaceChildren(...shown);
  byId("listing").scrollTop = 0;
}

// Graph

let currentGraph = graphs.at(-1), drawn;

function listGraphs() {
  byId("graph-choices").append(...graphs.map((graph) => {
    const radio = element("input", { type: "radio", name: "graph", checked: graph == currentGraph });
    radio.onchange = () => { currentGraph = graph; showGraph(); };
    graph.radio = radio;
    return element("label", {}, radio, graph.stage ? ` After ${stages[graph.stage].name} ` : " Input ");
  }));
}

function zoom() {
  for (const svg of byId("drawing").querySelectorAll("svg")) {
    const { width, height } = svg.viewBox.baseVal, scale = (byId("zoom").value * 4) / 3;
    Object.assign(svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
    svg.parentNode.style.containIntrinsicSize = `${svg.style.width} ${svg.style.height}`;
  }
}

async function showGraph(id) {
  const graph = currentGraph, drawing = byId("drawing");
  if (!graph) return drawing.replaceChildren(note("The module could not be read."));
  graph.radio.checked = true;
  if (drawn != graph) {
    const parts = JSON.parse(await unpack(graph.parts));
    drawing.replaceChildren(...parts.map((innerHTML) => element("div", { innerHTML })));
    drawing.querySelectorAll("title").forEach((title) => title.remove());
    const used = Object.entries(colours).filter(([, colour]) => drawing.querySelector(`[fill="${colour}"]`));
    byId("legend").replaceChildren(...used.map(([kind, colour]) => element("span", { style: `background: ${colour}` }, kind)));
    zoom();
    drawing.querySelector(".node")?.scrollIntoView({ block: "center", inline: "center" });
    drawn = graph;
  }
  drawing.querySelector(".chosen")?.classList.remove("chosen");
  const node = id && drawing.querySelector(`#${id}`);
  byId("kernel").hidden = !(node && id.startsWith("kernel"));
  if (!node) return;
  node.classList.add("chosen");
  node.scrollIntoView({ block: "center", inline: "center" });
  if (byId("kernel").hidden) return;
  const lines = withoutChanges(await linesAfter(graph.stage));
  const starts = lines.filter((line) => /^ *(%[^=]* = )?kernel\.launch /.test(line.text));
  const { text, number: start } = starts[+id.slice("kernel".length)];
  const end = lines.findIndex((line) => line.number > start && line.text == `${text.match(/ */)}}`);
  byId("kernel").replaceChildren(...chunks(lines.slice(start - 1, end + 1)));
}

// Memory

const PLACES = { result: "Written to results", parameter: "Parameters in place", state: "Loop states in place", slot: "Sized by data" };

function describePlan({ name, first, kernels, arena, assumed, buffers, elsewhere }) {
  // A buffer that a kernel overwrites in place gives way to its heir.
  const births = new Set(buffers.map((buffer) => `${buffer.first} ${buffer.offset}`));
  const live = Array(kernels).fill(0), chart = element("div", { className: "chart" });
  for (const buffer of buffers) {
    const isInherited = buffer.last > buffer.first && births.has(`${buffer.last} ${buffer.offset}`);
    const start = buffer.first - first, end = buffer.last - first + !isInherited;
    for (let at = start; at < end; at++) live[at] += buffer.bytes;
    const title = `${buffer.type}\n${bytes(buffer.bytes)} at offset ${number(buffer.offset)}\nkernel ${buffer.first} writes it, and it lives until kernel ${buffer.last}`;
    const box = element("a", { title, href: `#kernel${buffer.first}` }, element("span", {}, buffer.type));
    Object.assign(box.style, {
      left: `${(100 * start) / kernels}%`, width: `${(100 * (end - start)) / kernels}%`,
      bottom: `${(100 * buffer.offset) / arena}%`, height: `${(100 * buffer.bytes) / arena}%`,
      background: `hsl(${(buffer.first * 47) % 360} 65% 84%)`,
    });
    chart.append(box);
  }
  const tick = (axis, style, text) => chart.append(element("span", { className: `tick ${axis}`, style }, text));
  for (const share of [0, 0.25, 0.5, 0.75, 1]) tick("y", `bottom: ${100 * share}%`, bytes(Math.round(share * arena)));
  for (let at = 0; at < kernels; at += Math.ceil(kernels / 20)) tick("x", `left: ${(100 * (at + 0.5)) / kernels}%`, first + at);
  tick("x", "left: 50%; margin-top: 18px", "kernels, in the order that they run");
  const figures = [
    ["Arena", bytes(arena)],
    ["Most alive at once", bytes(largest(live))],
    [`${number(buffers.length)} buffers, with no reuse`, bytes(sum(buffers.map((buffer) => buffer.bytes)))],
    ...Object.entries(elsewhere).map(([place, count]) => [PLACES[place], number(count)]),
  ];
  return [
    element("h2", {}, `@${name}${assumed.length ? `, if ${assumed.join(", ")}` : ""}`),
    element("dl", {}, ...figures.map(([term, figure]) => element("div", {}, element("dt", {}, term), element("dd", {}, figure)))),
    arena ? chart : "",
  ];
}

function showMemory() {
  const why = failure < 0 ? "plan-memory makes one, as part of the pipeline lower" : "a step failed";
  if (byId("plans").firstChild) return;
  byId("plans").append(...(plans.length ? plans.flatMap(describePlan) : [note(`There is no memory plan: ${why}.`)]));
}

// The address

async function route() {
  document.body.ariaBusy = true;
  const [place, stage] = location.hash.slice(1).split("/"), isNode = /^(kernel|node)\d+$/.test(place);
  const view = isNode || place == "graph" ? "graph" : place == "memory" ? "memory" : "passes";
  if (isNode && !byId("memory-view").hidden) currentGraph = graphs.at(-1);
  for (const link of document.querySelectorAll("nav a")) {
    link.classList.toggle("current", link.hash == `#${view}`);
    byId(`${link.hash.slice(1)}-view`).hidden = link.hash != `#${view}`;
  }
  if (view == "graph") await showGraph(isNode && place);
  else if (view == "memory") showMemory();
  else await showStage(stages[stage] ? +stage : currentStage);
  document.body.ariaBusy = false;
}

listStages();
listGraphs();
onhashchange = route;
byId("zoom").oninput = zoom;
document.querySelectorAll("[name=lines]").forEach((radio) => (radio.onchange = route));
byId("drawing").onclick = ({ target }) => {
  if (!target.closest("a")) location.hash = target.closest(".node")?.id ?? "graph";
};
onkeydown = ({ key, ctrlKey, metaKey }) => {
  const next = currentStage + { j: 1, k: -1 }[key];
  if (stages[next] && !ctrlKey && !metaKey && !byId("passes-view").hidden) location.hash = `passes/${next}`;
};
route();
