// Line charts of a function's last 15 minutes.

import { h, svg } from "./dom.js";

/** @typedef {import("./types.js").Point} Point @typedef {{name: string, tone: string, value: (p: Point) => number | undefined}} Series */

/** @param {number} n @returns {number} the next round number */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= n) ?? 10);
}

/**
 * @param {Point[]} all
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
export function chart(all, series, format) {
  // Quiet minutes at the start are left out, so that a function that has just begun fills its chart.
  const points = all.slice(Math.max(0, Math.min(all.findIndex((p) => p.calls > 0) - 2, all.length - 24)));
  const top = roundUp(Math.max(1e-9, ...points.flatMap((p) => series.map((s) => s.value(p) ?? 0))));
  const x = (/** @type {number} */ i) => (100 * i) / (points.length - 1);
  /** @param {Series} s */
  function path(s) {
    const steps = points.map((p, i) => {
      const value = s.value(p);
      const at = `${x(i)} ${100 - (100 * (value ?? 0)) / top}`;
      return value === undefined ? "" : i && s.value(points[i - 1]) !== undefined ? `L${at}` : `M${at}h.01`;
    });
    return svg("path", { d: steps.join(""), class: s.tone });
  }
  /** @param {Point} p */
  const clock = (p) => new Date(p.time).toLocaleTimeString([], { hourCycle: "h23" });
  /** @param {Point} p */
  const reading = (p) => series.map((s) => `${s.name} ${format(s.value(p) ?? 0)}`).join(", ");
  const latest = points.findLast((p) => p.calls > 0) ?? points[0];
  return h("figure", { class: "chart", role: "img", "aria-label": `At ${clock(latest)}: ${reading(latest)}` },
    h("div", { class: "scale" }, [top, top / 2, 0].map((value) => h("span", {}, format(value)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("path", { d: "M0 0H100M0 50H100M0 100H100", class: "grid" }), series.map(path),
      points.map((p, i) => svg("rect", { x: x(i - 0.5), width: x(1), height: 100 }, svg("title", {}, `${clock(p)}: ${reading(p)}`)))),
    h("figcaption", {}, h("span", {}, clock(points[0])), h("span", {}, series.map((s) => h("span", { class: `key ${s.tone}` }, s.name))), h("span", {}, "now")));
}
