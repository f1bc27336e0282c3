// Changing the map: connecting things, and sending events.

import { Refusal, get, list, objects, plural, records, triggers, write } from "./api.js";
import { choice, dialog, field, h, link, toast } from "./dom.js";
import { brokerOf, targets } from "./graph.js";

/** @typedef {import("./types.js").Trigger} Trigger @typedef {(() => Promise<unknown>)[]} Undo */

/** @param {string} topic @param {string} name @param {Trigger[]} existing @param {Undo} undo */
async function subscribe(topic, name, existing, undo) {
  if (existing.some((t) => t.spec.topic === topic && !brokerOf(t) && targets(t).includes(name))) return;
  const base = (topic === name ? name : `${topic}-to-${name}`).toLowerCase().replace(/[^a-z0-9]+/g, "-").slice(0, 58).replace(/^-|-$/g, "");
  let trigger = base;
  for (let n = 2; existing.some((t) => t.kind === "MessageQueueTrigger" && t.metadata.name === trigger); n++) trigger = `${base}-${n}`;
  const made = await write("POST", objects("messagequeuetriggers"), { metadata: { name: trigger }, spec: { topic, messageQueueType: "bus", functionref: { type: "name", name } } });
  existing.push({ ...made, kind: "MessageQueueTrigger" });
  undo.push(() => write("DELETE", objects("messagequeuetriggers", trigger)));
}

/** @param {Trigger} t @param {string | undefined} topic */
async function answerOn(t, topic) {
  for (const path = objects(plural(t.kind), t.metadata.name); ; ) {
    const current = await get(path);
    current.spec.respTopic = topic;
    try {
      return await write("PUT", path, current);
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 409)) throw error;
    }
  }
}

/**
 * Has a function's answers go to topics that another reads. The reader comes first, so that it misses none.
 * @param {string} from @param {string} to @param {Trigger[]} existing @param {Undo} undo
 */
async function chain(from, to, existing, undo) {
  const own = () => existing.filter((t) => targets(t).includes(from) && !brokerOf(t));
  let note = "";
  if (own().every((t) => t.kind === "HTTPTrigger" && t.spec.invocationMode !== "async")) { // whose answers go to their callers
    await subscribe(from, from, existing, undo);
    note = ` Send it events on the topic ${from}; the answer to a waiting call goes to its caller alone.`;
  }
  for (const t of own()) {
    const topic = t.spec.respTopic ?? `${from}-answers`;
    await subscribe(topic, to, existing, undo);
    if (t.spec.respTopic) continue;
    await answerOn(t, topic);
    undo.push(() => answerOn(t, undefined));
  }
  return `The answers of ${from} now go to ${to}.${note}`;
}

/** @param {{kind: string, name: string}} from a topic or a function @param {string} to a function */
export async function wire(from, to) {
  /** @type {Undo} */
  const undo = [];
  const run = async () => {
    for (const step of undo.splice(0).reverse()) await step();
  };
  try {
    const existing = await triggers();
    const message = from.kind === "function" ? await chain(from.name, to, existing, undo) : await subscribe(from.name, to, existing, undo);
    if (undo.length) toast(message ?? `Events on ${from.name} now go to ${to}.`, { action: "Undo", run });
    else toast(`${from.name} is already connected to ${to}.`);
  } catch (error) {
    await run();
    throw error;
  }
}

/** @param {{kind: string, name: string}} from */
export async function askForTarget(from) {
  const names = (await list(objects("functions"))).map((fn) => fn.metadata.name).filter((name) => from.kind !== "function" || name !== from.name);
  if (!names.length) return toast("There is no other function to connect it to.");
  const target = choice(names);
  dialog(`Connect ${from.name}`, [field(from.kind === "function" ? "Send its answers to" : "Send its events to", target)], "Connect", () => wire(from, target.value));
}

/** @param {string} text */
export function typeOf(text) {
  try {
    JSON.parse(text);
    return "application/json";
  } catch {
    return "text/plain; charset=utf-8";
  }
}

/** @param {string} [name] */
export function askForEvent(name = "") {
  const topic = h("input", { value: name, required: true, placeholder: "orders" });
  const type = h("input", { placeholder: "dev.kaon.message.received" });
  const data = h("textarea", { rows: 5, placeholder: '{"hello": "world"}', autofocus: name !== "" });
  dialog("Send an event", [field("Topic", topic), field("Type", type), field("Data", data)], "Send", async () => {
    const receipt = await write("POST", records("topics", topic.value.trim(), "events"), { type: type.value.trim(), contentType: typeOf(data.value), data: data.value });
    toast(["The event is stored. ", link("events", receipt.id, "Follow it")]);
  });
}
