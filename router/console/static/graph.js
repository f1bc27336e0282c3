// What the map shows, and where.

import { trouble } from "./api.js";
import { number } from "./dom.js";

/**
 * @typedef {import("./types.js").Trigger} Trigger
 * @typedef {{functions: import("./types.js").Func[], triggers: Trigger[], topics: import("./types.js").Topic[], flows: import("./types.js").Flow[], backlogs: import("./types.js").Backlog[]}} World
 * @typedef {{rate: number, calls: number, errors: number, waiting: number, dead: number}} Figures
 * @typedef {{id: string, kind: string, name: string, note: string, trouble?: string, figures?: Figures, x: number, y: number}} Vertex
 * @typedef {{from: string, to: string, style: string, label: string, title: string, figures?: Figures, detour?: number}} Edge
 */

export const size = { width: 184, height: 74, gapX: 68, gapY: 22, margin: 24 };

/** @param {Trigger} t */
export const targets = (t) => (t.spec.functionref.type === "function-weights" ? Object.keys(t.spec.functionref.functionweights ?? {}) : [t.spec.functionref.name ?? ""]);

/** The kind of broker that a trigger's topics are on, or "" for the bus. @param {Trigger} t */
export const brokerOf = (t) => (["bus", "nats-streaming", "statestore"].includes(t.spec.messageQueueType || "bus") ? "" : (t.spec.messageQueueType ?? ""));

/** What a trigger listens to, in a few words. @param {Trigger} t */
export const sourceOf = (t) => t.spec.topic ?? t.spec.cron ?? (t.spec.prefix ? t.spec.prefix + "…" : t.spec.relativeurl) ?? t.spec.type ?? "";

/** @type {Record<string, string>} */
export const words = { HTTPTrigger: "route", TimeTrigger: "timer", KubernetesWatchTrigger: "watch", MessageQueueTrigger: "topic" };

/** Sums the figures of each function, and of each trigger's way to it. @param {Pick<World, "flows" | "backlogs">} world */
export function measure(world) {
  /** @type {Map<string, Figures>} */
  const all = new Map();
  /** @param {string} name @param {string} [kind] @param {string} [trigger] */
  function of(name, kind = "", trigger = "") {
    const key = [name, kind, trigger].join(" ");
    return all.get(key) ?? /** @type {Figures} */ (all.set(key, { rate: 0, calls: 0, errors: 0, waiting: 0, dead: 0 }).get(key));
  }
  /** @param {import("./types.js").Through} item */
  const both = (item) => new Set([of(item.function), of(item.function, item.triggerKind, item.trigger)]);
  for (const flow of world.flows) for (const f of both(flow)) Object.assign(f, { rate: f.rate + flow.rate, calls: f.calls + flow.calls, errors: f.errors + flow.errors });
  for (const b of world.backlogs) for (const f of both(b)) Object.assign(f, { waiting: f.waiting + b.unread + b.queued + b.retrying, dead: f.dead + b.dead });
  return of;
}

/** @param {World} world */
function connect(world) {
  /** @type {Map<string, Vertex>} */
  const vertices = new Map();
  /** @type {Map<string, Edge>} */
  const edges = new Map();
  const figures = measure(world);
  /** @param {string} kind @param {string} key @param {Partial<Vertex>} more */
  function vertex(kind, key, more) {
    const id = `${kind}/${key}`;
    if (!vertices.has(id)) vertices.set(id, { id, kind, name: key, note: "", x: 0, y: 0, ...more });
    return id;
  }
  /** @param {Trigger} t @param {string} name */
  const topic = (t, name) => (brokerOf(t) ? vertex("broker", `${brokerOf(t)}/${name}`, { name, note: brokerOf(t) }) : vertex("topic", name, { note: "0 messages" }));

  for (const fn of world.functions) {
    vertex("function", fn.metadata.name, { note: `${fn.spec.environment.name || "container"} · ${(fn.status?.phase ?? "pending").toLowerCase()}`, trouble: fn.status?.phase === "Failed" ? trouble(fn) : undefined, figures: figures(fn.metadata.name) });
  }
  for (const t of world.topics) {
    if (t.name !== "dead-letters" || world.triggers.some((other) => other.spec.topic === t.name)) vertex("topic", t.name, { note: `${number(t.messages)} message${t.messages === 1 ? "" : "s"}` });
  }
  for (const t of world.triggers) {
    const note = t.kind === "HTTPTrigger" ? (t.spec.methods?.length ?? 0) > 3 ? `${t.spec.methods?.length} methods` : (t.spec.methods ?? []).join(" ") : t.metadata.name;
    const from = t.spec.topic ? topic(t, t.spec.topic) : vertex(words[t.kind], t.metadata.name, { name: sourceOf(t), note, trouble: trouble(t) });
    const weights = t.spec.functionref.functionweights ?? {};
    const total = Object.values(weights).reduce((a, b) => a + b, 0);
    for (const name of targets(t)) {
      const to = vertex("function", name, { trouble: "There is no such function.", note: "missing" });
      const f = figures(name, t.kind, t.metadata.name);
      const label = [t.spec.paused && "paused", targets(t).length > 1 && `${Math.round((100 * weights[name]) / total)}%`, f.rate > 0 && `${number(f.rate)}/s`].filter(Boolean).join(" · ");
      edges.set(`${t.kind} ${t.metadata.name} ${to}`, { from, to, label, figures: f, style: trouble(t) || f.errors > f.calls / 10 ? "bad" : t.spec.paused ? "paused" : "", title: trouble(t) ?? `Trigger ${t.metadata.name}` });
      for (const [outlet, style, title] of [[t.spec.respTopic, "", "Answers"], [t.spec.errorTopic, "errors", "Failures"]]) {
        if (!outlet) continue;
        const key = `${to} ${topic(t, outlet)} ${style}`;
        const busy = !style && f.rate > 0 && (t.kind !== "HTTPTrigger" || t.spec.invocationMode === "async");
        edges.set(key, { from: to, to: topic(t, outlet), style: style ?? "", label: style ?? "", title: `${title} of ${name}`, figures: busy ? f : edges.get(key)?.figures });
      }
    }
  }
  return { vertices: [...vertices.values()], edges: [...edges.values()] };
}

/**
 * Places what is connected to anything with the text in its name. Each vertex is to the right of all that lead to it, but for loops.
 * @param {World} world
 * @param {string} text
 */
export function layOut(world, text) {
  const { vertices, edges } = connect(world);
  const [into, outOf] = [Map.groupBy(edges, (e) => e.to), Map.groupBy(edges, (e) => e.from)];
  const byID = new Map(vertices.map((v) => [v.id, v]));
  /** @type {Vertex[][]} */
  const islands = [];
  const seen = new Set();
  for (const first of vertices) {
    if (seen.has(first.id)) continue;
    const ids = new Set([first.id]);
    for (const id of ids) for (const e of [...(into.get(id) ?? []), ...(outOf.get(id) ?? [])]) ids.add(e.from).add(e.to);
    islands.push([...ids].flatMap((id) => (seen.add(id), byID.get(id) ?? [])));
  }
  const wanted = islands.filter((island) => island.some((v) => v.name.toLowerCase().includes(text.toLowerCase()))).sort((a, b) => Math.min(b.length, 4) - Math.min(a.length, 4));

  /** @type {Vertex[]} */
  const placed = [];
  let [top, alone] = [size.margin, 0];
  for (const island of wanted) {
    if (placed.length > 300) break;
    placed.push(...island);
    if (island.length === 1) { // these share rows
      Object.assign(island[0], { x: size.margin + (alone % 3) * (size.width + size.gapX), y: top + Math.floor(alone++ / 3) * (size.height + size.gapY) });
    } else {
      top += place(island, into, outOf) * (size.height + size.gapY);
      const height = Math.max(...island.map((v) => v.y)) + size.height + size.gapY;
      for (const v of island) v.y += top - height;
    }
  }
  const shown = new Set(placed.map((v) => v.id));
  return {
    vertices: placed, edges: edges.filter((e) => shown.has(e.from)).map((e) => ({ ...e, detour: detour(byID.get(e.from), byID.get(e.to), placed) })), hidden: wanted.flat().length - placed.length,
    width: Math.max(0, ...placed.map((v) => v.x)) + size.width + size.margin + 12, height: Math.max(0, ...placed.map((v) => v.y)) + size.height + size.margin + 24,
  };
}

/**
 * Gives the height at which an edge passes beneath the vertices in its way, unless it only leads to the next column.
 * @param {Vertex | undefined} from
 * @param {Vertex | undefined} to
 * @param {Vertex[]} vertices
 */
function detour(from, to, vertices) {
  if (!from || !to || to.x - from.x === size.width + size.gapX) return undefined;
  const between = vertices.filter((v) => (to.x > from.x ? from.x < v.x && v.x < to.x : to.x <= v.x && v.x <= from.x));
  let y = Math.max(from.y, to.y) + size.height + size.gapY / 2;
  for (const v of between.sort((a, b) => a.y - b.y)) if (v.y <= y && y <= v.y + size.height) y = v.y + size.height + size.gapY / 2;
  return y;
}

/**
 * Gives an island's vertices columns and rows, and returns how many rows that takes.
 * @param {Vertex[]} island
 * @param {Map<string, Edge[]>} into
 * @param {Map<string, Edge[]>} outOf
 */
function place(island, into, outOf) {
  /** @type {string[]} */
  const order = [];
  const visited = new Set();
  /** @param {string} id */
  function visit(id) {
    if (visited.has(id)) return;
    visited.add(id);
    for (const e of outOf.get(id) ?? []) visit(e.to);
    order.unshift(id);
  }
  const rank = (/** @type {Vertex} */ v) => (into.has(v.id) ? 1 : 0) + (v.kind === "function" ? 1 : 0);
  for (const v of island.toSorted((a, b) => rank(a) - rank(b))) visit(v.id);

  /** @type {Map<string, number>} */
  const columns = new Map();
  for (const id of order) columns.set(id, Math.max(-1, ...(into.get(id) ?? []).map((e) => columns.get(e.from) ?? -1)) + 1);
  for (const id of order) { // a source stands next to what it feeds
    if (!into.has(id)) columns.set(id, Math.min(...(outOf.get(id) ?? []).map((e) => columns.get(e.to) ?? 1)) - 1);
  }
  /** @type {Map<string, number>} */
  const rows = new Map();
  for (const [column, members] of [...Map.groupBy(island, (v) => columns.get(v.id) ?? 0)].sort(([a], [b]) => a - b)) {
    const wishes = members.map((v) => {
      const before = (into.get(v.id) ?? []).flatMap((e) => rows.get(e.from) ?? []);
      return { v, row: before.length ? before.reduce((a, b) => a + b) / before.length : column ? 1e6 : 0 };
    });
    let next = 0;
    for (const { v, row } of wishes.sort((a, b) => a.row - b.row)) {
      next = Math.max(next, row < 1e6 ? row : 0);
      Object.assign(v, { x: size.margin + column * (size.width + size.gapX), y: next * (size.height + size.gapY) });
      rows.set(v.id, next++);
    }
  }
  return Math.max(...rows.values()) + 1;
}
