// Reports each tool call to Sentinel's daemon. It changes no call, never throws, and holds none up for over a second.
// `sentinel connect` writes this file, and `sentinel disconnect` removes it.
import { closeSync, existsSync, openSync } from "node:fs";
import { connect } from "node:net";
import { basename, dirname } from "node:path";

const PATIENCE_MS = 1000;
const LONGEST_PATH = 100; // of a socket
const STOPPED = "Sentinel is not running, so this session is not being sealed or witnessed. See: sentinel status";
const SILENT = "Sentinel did not answer in time, so this session may not be witnessed. See: sentinel status";
const mine = (path) => path.replace("{uid}", process.getuid());
const told = new Set();
let queue = Promise.resolve();

// Sends the reports in their order. `warn` shows a message to the person, at most once a session.
function report(event, session, cwd, calls, warn, file) {
  const deliver = async (text) => {
    const problem = existsSync(mine(PLACE.wanted)) && (await send(text));
    if (problem && warn && !told.has(session)) {
      told.add(session);
      await warn(problem);
    }
  };
  const text = JSON.stringify({ event, session_id: session, cwd, calls, session_file: file });
  queue = queue.then(() => deliver(text)).catch(() => {});
  return sent();
}

function sent() {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, PATIENCE_MS);
    queue.then(() => resolve(clearTimeout(timer)));
  });
}

// The daemon closes the connection when it has the report. Resolves to what went wrong, if anything did.
function send(text) {
  const path = mine(PLACE.socket);
  const folder = Buffer.byteLength(path) > LONGEST_PATH ? openSync(dirname(path)) : null;
  return new Promise((resolve) => {
    const socket = connect(folder === null ? path : `/proc/self/fd/${folder}/${basename(path)}`);
    const timer = setTimeout(() => resolve(SILENT, socket.unref()), PATIENCE_MS);
    socket.on("connect", () => socket.end(`${PLACE.agent}\n${text}`));
    socket.on("error", ({ code }) => resolve({ ENOENT: STOPPED, ECONNREFUSED: STOPPED, EAGAIN: SILENT }[code]));
    socket.on("close", () => resolve(clearTimeout(timer)));
    socket.resume();
  }).finally(() => folder === null || closeSync(folder));
}

// An agent may refuse a call whose handler fails.
const guarded = (handler) => async (...given) => {
  try {
    await handler(...given);
  } catch {}
};

const textOf = (content) => (typeof content === "string" ? content : (content ?? []).map((each) => each.text ?? "").join(""));
