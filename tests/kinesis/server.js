// kinesalite on a loopback port, with a clock that tests move and fetches that they make fail.
// They do that with `POST /control?ahead=MILLISECONDS&refuse=EXCEPTION`.

const { createServer } = require("node:http");

/** @typedef {(store: unknown, request: {ShardIteratorType: string}, answer: (...outcome: unknown[]) => void) => void} Action */

/** @type {(name: string) => any} kinesalite has no types. */
const load = require;

// kinesalite never answers when no record is as late as the time asked for. The oldest record then stands in.
const iteratorPath = require.resolve("kinesalite/actions/getShardIterator");
/** @type {Action} */
const getShardIterator = load(iteratorPath);
/** @type {Action} */
const answeringAlways = (store, request, answer) => {
  if (request.ShardIteratorType !== "AT_TIMESTAMP") return getShardIterator(store, request, answer);
  const answerOnce = load("once")(answer);
  setTimeout(() => getShardIterator(store, { ...request, ShardIteratorType: "TRIM_HORIZON" }, answerOnce), 300);
  getShardIterator(store, request, answerOnce);
};
Object.assign(require.cache[iteratorPath] ?? {}, { exports: answeringAlways });

/** @type {import("node:http").Server} */
const kinesis = load("kinesalite")({ createStreamMs: 0, deleteStreamMs: 0, updateStreamMs: 0 });
const realNow = Date.now;
let ahead = 0;
let refusal = "";
Date.now = () => realNow() + ahead;

createServer((request, response) => {
  response.setHeader("Date", new Date(Date.now()).toUTCString());
  if (request.url?.startsWith("/control?")) {
    const orders = new URLSearchParams(request.url.split("?")[1]);
    ahead += Number(orders.get("ahead"));
    refusal = orders.get("refuse") ?? refusal;
    response.end();
  } else if (refusal && request.headers["x-amz-target"] === "Kinesis_20131202.GetRecords") {
    const message = `refused with the token ${request.headers["x-amz-security-token"]}`;
    response.writeHead(400).end(JSON.stringify({ __type: refusal, message }));
  } else {
    kinesis.emit("request", request, response);
  }
}).listen(Number(process.argv[2]), "127.0.0.1", () => console.log("listening"));
