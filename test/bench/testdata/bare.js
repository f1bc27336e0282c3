require("node:http").createServer((request, response) => request.resume().on("end", () => response.end("ok"))).listen({ fd: 3 });
