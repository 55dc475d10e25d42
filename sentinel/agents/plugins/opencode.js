// Results are taken from OpenCode's events, which have them as they are recorded, after other plugins' changes.
// It loads a plugin once for each folder, and may give each the same event, so they share what they know.
const { begun, names, seen } = (globalThis.sentinelWitness ??= { begun: new Map(), names: new Map(), seen: new Set() });
const MOST_SEEN = 4096;

function begin(session, cwd, call, warn) {
  const key = `${session} ${call.id}`;
  const isNew = !begun.has(key);
  begun.set(key, call);
  return isNew ? report("call", session, cwd, [call], warn) : undefined;
}

// A fork announces the results that it copies from the database. Only a call that began in this process is reported.
function finish(session, cwd, id, result, warn) {
  const call = begun.get(`${session} ${id}`);
  return begun.delete(`${session} ${id}`) ? report("result", session, cwd, [{ ...call, ...result }], warn) : undefined;
}

// OpenCode 1.
async function server({ directory: cwd, client }) {
  const warn = (message) => client.tui.showToast({ body: { message, variant: "warning" } });
  const signals = { "session.created": "start", "session.idle": "idle", "session.deleted": "deletion" };
  return {
    "chat.message": guarded(({ sessionID }) => report("prompt", sessionID, cwd, undefined, warn)),
    "tool.execute.before": guarded(({ sessionID, callID: id, tool }, { args: input }) => {
      return begun.has(`${sessionID} ${id}`) ? sent() : begin(sessionID, cwd, { id, tool, input }, warn);
    }),
    event: guarded(({ event: { type, properties } }) => {
      if (signals[type]) return report(signals[type], properties.sessionID ?? properties.info.id, cwd, undefined, warn);
      if (type !== "message.part.updated" || properties.part.type !== "tool") return;
      const { sessionID, callID: id, tool, state } = properties.part;
      if (state.status === "running") return begin(sessionID, cwd, { id, tool, input: structuredClone(state.input) }, warn);
      if (state.status === "pending") return;
      return finish(sessionID, cwd, id, { output: state.output ?? state.error, exit: state.metadata?.exit }, warn);
    }),
    dispose: sent,
  };
}

// OpenCode 2. OpenCode 1 calls this too, with no tools.
async function setup(context) {
  if (!context.tool) return;
  const signals = {
    "session.created": "start",
    "session.execution.started": "prompt",
    "session.execution.succeeded": "idle",
    "session.execution.failed": "idle",
    "session.execution.interrupted": "idle",
    "session.deleted": "deletion",
  };
  const take = guarded(({ id: event, type, data, location }) => {
    if (!(signals[type] || type.startsWith("session.tool.")) || seen.has(event)) return;
    if (seen.add(event).size > MOST_SEEN) seen.delete(seen.values().next().value);
    const { sessionID, id } = data;
    const [cwd, key] = [location?.directory, `${sessionID} ${id}`];
    if (signals[type]) return report(signals[type], sessionID, cwd);
    if (type === "session.tool.input.started") return names.set(key, data.name);
    if (type === "session.tool.called") return begin(sessionID, cwd, { id, tool: names.get(key), input: data.input });
    if (type !== "session.tool.success" && type !== "session.tool.failed") return;
    names.delete(key);
    return finish(sessionID, cwd, id, { output: data.error?.message ?? textOf(data.content), exit: data.metadata?.exit });
  });
  const stop = new AbortController();
  guarded(async () => {
    for await (const event of context.event.subscribe({ signal: stop.signal })) take(event);
  })();
  await guarded(() => context.tool.hook("execute.before", sent))();
  return () => sent().then(() => stop.abort());
}

export default { id: "sentinel", server, setup };
