import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";

// pi has no event for the deletion of a session. But it first offers each such file to `trash`, installed or not.
function onDeletion(notify) {
  const mark = Symbol.for("sentinel.spawnSync"); // pi loads its extensions again for each session
  const spawnSync = (childProcess[mark] ??= childProcess.spawnSync);
  childProcess.spawnSync = (...given) => {
    if (given[0] === "trash") guarded(() => notify(given[1].at(-1)))();
    return spawnSync(...given);
  };
  syncBuiltinESMExports();
}

export default function (pi) {
  guarded(onDeletion)((file) => report("deletion", basename(file, ".jsonl").replace(/^[^_]*_/, ""), process.cwd()));
  const on = (name, event, callsOf = () => undefined) =>
    pi.on(
      name,
      guarded((given, context) => {
        const warn = (text) => context.ui.notify(text, "warning");
        const calls = callsOf(given);
        const { sessionManager, cwd } = context;
        // pi overwrites its command line, so nothing else shows where `--session-dir` has put the transcript.
        // Each report says so, since pi makes that folder only with its first reply.
        const file = sessionManager.getSessionFile?.();
        if (calls?.length !== 0) return report(event, sessionManager.getSessionId(), cwd, calls, warn, file);
      }),
    );
  const scripted = new Map(); // the calls that other calls make, which its transcript does not have

  on("session_start", "start");
  on("agent_start", "prompt");
  on("tool_execution_start", "call", ({ toolCallId: id, toolName: tool, args: input, parentToolCallId }) => {
    if (parentToolCallId) scripted.set(id, input);
    return [{ id, tool, input }];
  });
  on("tool_execution_end", "result", ({ toolCallId: id, toolName: tool, result, isError: failed }) => {
    const input = scripted.get(id);
    return scripted.delete(id) ? [{ id, tool, input, output: textOf(result.content), failed, optional: true }] : [];
  });
  // By now, other extensions have made their changes to the results. Calls that share an id are answered in order.
  on("turn_end", "result", ({ message, toolResults }) => {
    const asked = message.content.filter((block) => block.type === "toolCall");
    return toolResults.map(({ toolCallId: id, toolName: tool, content, isError: failed }) => {
      const at = asked.findIndex((call) => call.id === id);
      return { id, tool, input: at < 0 ? null : asked.splice(at, 1)[0].arguments, output: textOf(content), failed };
    });
  });
  on("agent_end", "idle");
  on("session_shutdown", "end");
}
