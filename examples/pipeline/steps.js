// Each step's answer is the next one's event. A ce-type header names it; Kaon adds the other attributes.

/** @typedef {{request: {body: {item?: string, quantity?: number, cents?: number}}}} Context */

const prices = new Map([
  ["tea", 450],
  ["coffee", 600],
]);

/** @param {Context} context */
exports.check = async ({ request: { body: order } }) => {
  if (!prices.has(order.item ?? "") || !Number.isInteger(order.quantity) || Number(order.quantity) < 1) {
    return { status: 422, body: "We sell whole numbers of tea and coffee." }; // a 4xx is not retried
  }
  return { status: 200, body: order, headers: { "ce-type": "order.checked" } };
};

/** @param {Context} context */
exports.price = async ({ request: { body: order } }) => ({
  status: 200,
  body: { ...order, cents: Number(prices.get(order.item ?? "")) * Number(order.quantity) },
  headers: { "ce-type": "order.priced" },
});

/** @param {Context} context */
exports.confirm = async ({ request: { body: order } }) => ({
  status: 200,
  body: `${order.quantity} ${order.item}: ${(Number(order.cents) / 100).toFixed(2)}`,
  headers: { "ce-type": "order.confirmed", "Content-Type": "text/plain" },
});
