// Runs Perfetto's trace processor, which is built to be a browser's worker, under Node.
// Usage: node engine.js FOLDER < requests > responses. Both are TraceProcessorRpcStream messages.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];
const file = (name) => fs.readFileSync(path.join(folder, path.basename(name)));
const worker = {
  WorkerGlobalScope: class {},
  location: { href: "file:///" },
  console: { log() {}, warn: console.error, error: console.error },
  crypto: require("crypto").webcrypto,
  // It asks for its WebAssembly this way, and gets the file beside it.
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = file(name);
    }
    send() {}
  },
  ...{ Uint8Array, TextDecoder, TextEncoder, URL, performance, setTimeout, clearTimeout },
};
worker.self = worker;
vm.runInNewContext(file("engine_bundle.js").toString(), worker);

const replies = [];
const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });
// The engine gives no sign of being ready, but Node runs out of work once it is.
process.once("beforeExit", () => {
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
  process.stdout.write(Buffer.concat(replies));
});
