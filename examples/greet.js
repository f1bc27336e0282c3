/** @param {{request: {query: Record<string, string>}}} context */
module.exports = async ({ request }) => ({
  status: 200,
  body: `Hello, ${request.query.name ?? "world"}, from Node.js!\n`,
  headers: { "Content-Type": "text/plain" },
});
