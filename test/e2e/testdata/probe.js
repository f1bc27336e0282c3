// Does what the query asks, in the order below, and then reports on the call.
const { spawn } = require("node:child_process");
const { createHash, randomInt } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

// In pods, all have the same process ID.
const pid = process.env.KAON_INSTANCE ? process.pid : randomInt(2 ** 40);
let calls = 0;
let active = 0;

async function until(file) {
  while (!fs.existsSync(file)) {
    await sleep(10);
  }
}

async function stream(response, query) {
  response.writeHead(200, query.length ? { "Content-Length": query.length } : {});
  response.write("first\n");
  if (query.then) {
    await until(query.then);
  }
  for (let i = 0; i < Number(query.ticks ?? 0); i++) {
    await sleep(100);
    response.write("tick\n");
  }
  if (query.die) {
    process.exit(1);
  }
  response.end("last\n");
}

async function download(response, size) {
  response.writeHead(200, { "Content-Length": size });
  const block = Buffer.alloc(1 << 16, "k");
  for (let left = size; left > 0; left -= block.length) {
    if (!response.write(block.subarray(0, Math.min(left, block.length)))) {
      await once(response, "drain");
    }
  }
  response.end();
}

async function handle(request, response, report) {
  const query = request.query;
  if (query.note) {
    fs.appendFileSync(query.note, `${query.id}\n`);
  }
  if (query.until) {
    await until(query.until);
  }
  if (query.sleep) {
    await sleep(Number(query.sleep));
  }
  if (query.crash) {
    process.exit(1);
  }
  while (query.hang);
  if (query.child) {
    spawn("sleep", ["600"], { stdio: "ignore" });
  }
  if (query.stream || query.download) {
    await (query.stream ? stream(response, query) : download(response, Number(query.download)));
    return {};
  }
  if (query.cat) {
    return { status: 200, body: request };
  }
  if (query.answer) {
    const { status, headers, body } = JSON.parse(request.rawBody);
    response.writeHead(status, headers).end(body);
    return {};
  }
  const hash = createHash("sha256");
  let size = 0;
  for await (const part of request) {
    hash.update(part);
    size += part.length;
  }
  const { method, url, rawHeaders: headers } = request;
  return { status: 200, body: { ...report, method, url, headers, size, sha256: hash.digest("hex"), pid, env: query.env && process.env } };
}

module.exports = async ({ request, response }) => {
  try {
    return await handle(request, response, { calls: ++calls, active: ++active });
  } finally {
    active--;
  }
};
