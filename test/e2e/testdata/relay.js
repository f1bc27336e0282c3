// Passes each request to the test's own server, and answers as that does.
const http = require("node:http");

const agent = new http.Agent({ keepAlive: true });

module.exports = ({ request, response }) =>
  new Promise((resolve, reject) => {
    const onward = http.request(process.env.SINK + request.url, { method: request.method, headers: request.headers, agent }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)).on("close", () => resolve({}));
    });
    onward.on("error", reject).end(request.rawBody);
  });
