// Publishes with the CloudEvents SDK in both modes, and prints the answers as the SDK reads them from a subscription.
const { CloudEvent, HTTP } = require("cloudevents");

const topics = `${process.env.KAON_GATEWAY_URL}/_kaon/default/topics`;
const authorization = `Bearer ${process.env.KAON_TOKEN}`;

async function main() {
  const feed = await fetch(`${topics}/out`, { headers: { authorization } });
  const all = [
    HTTP.binary(new CloudEvent({ id: "binary", source: "/sdk", type: "t", partitionkey: "k", data: { n: "é" } })),
    HTTP.structured(new CloudEvent({ id: "structured", source: "/sdk", type: "t", partitionkey: "k", count: 7, data: { n: 2 } })),
    HTTP.structured(new CloudEvent({ id: "bytes", source: "/sdk", type: "t", partitionkey: "k", datacontenttype: "image/png", data: Uint8Array.of(0, 255) })),
  ];
  for (const { headers, body } of all) {
    const answer = await fetch(`${topics}/in`, { method: "POST", headers: { ...headers, authorization }, body });
    if (answer.status !== 202) {
      throw new Error(await answer.text());
    }
  }
  let text = "";
  let left = all.length;
  for await (const part of feed.body.pipeThrough(new TextDecoderStream())) {
    const lines = (text + part).split("\n");
    text = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      const event = HTTP.toEvent({ headers: { "content-type": "application/cloudevents+json" }, body: line.slice(6) });
      console.log(event.validate(), event.causationid, event.data_base64 ?? JSON.stringify(event.data));
      left--;
    }
    if (left === 0) {
      return;
    }
  }
}

main();
