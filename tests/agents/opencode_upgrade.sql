-- What OpenCode 1.19.5 and then 2.2.5 wrote against a scripted model, as the changes from one reading to the next.
-- The rows of `event` and `instruction_blob`, indexes and foreign keys are left out.
-- step v1
CREATE TABLE workspace (id, type, name, branch, directory, extra, project_id, time_used);
CREATE TABLE data_migration (name, time_completed);
CREATE TABLE account_state (id, active_account_id, active_org_id);
CREATE TABLE account (id, email, url, access_token, refresh_token, token_expiry, time_created, time_updated);
CREATE TABLE control_account (email, url, access_token, refresh_token, token_expiry, active, time_created, time_updated);
CREATE TABLE credential (id, integration_id, label, value, connector_id, method_id, active, time_created, time_updated);
CREATE TABLE event_sequence (aggregate_id, seq, owner_id);
CREATE TABLE event (id, aggregate_id, seq, type, data);
CREATE TABLE permission (id, project_id, action, resource, time_created, time_updated);
CREATE TABLE project_directory (project_id, directory, type, strategy, time_created);
CREATE TABLE project (id, worktree, vcs, name, icon_url, icon_url_override, icon_color, time_created, time_updated, time_initialized, sandboxes, commands);
CREATE TABLE message (id, session_id, time_created, time_updated, data);
CREATE TABLE part (id, message_id, session_id, time_created, time_updated, data);
CREATE TABLE session_context_epoch (session_id, baseline, snapshot, baseline_seq);
CREATE TABLE session_input (id, session_id, prompt, delivery, admitted_seq, promoted_seq, time_created);
CREATE TABLE session_message (id, session_id, type, seq, time_created, time_updated, data);
CREATE TABLE session (id, project_id, workspace_id, parent_id, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived);
CREATE TABLE todo (session_id, content, status, priority, position, time_created, time_updated);
CREATE TABLE session_share (session_id, id, secret, url, time_created, time_updated);
CREATE TABLE migration (id, time_completed);
-- step v1
INSERT INTO session (rowid, id, project_id, slug, directory, path, title, version, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, permission, time_created, time_updated) VALUES (1, 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'global', 'lucky-comet', '/home/dev/proj', 'home/dev/proj', 'New session - 2026-12-31T03:36:30.493Z', '1.19.5', 0.0, 0, 0, 0, 0, 0, '[{"permission":"question","pattern":"*","action":"deny"},{"permission":"plan_enter","pattern":"*","action":"deny"},{"permission":"plan_exit","pattern":"*","action":"deny"}]', 1798688190493, 1798688190493);
-- step v1
UPDATE session SET agent = 'build', model = '{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"}', time_updated = 1798688190557 WHERE rowid = 1;
-- step v1
INSERT INTO message (rowid, id, session_id, time_created, time_updated, data) VALUES (1, 'msg_2ca2bb05d0010zMmbDrDw3ACBK', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688190557, 1798688190572, '{"role":"user","time":{"created":1798688190557},"agent":"build","model":{"providerID":"anthropic","modelID":"claude-sonnet-4-5"}}');
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (1, 'prt_2ca2bb067001eTNXWiuW9T6DYg', 'msg_2ca2bb05d0010zMmbDrDw3ACBK', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688190573, 1798688190574, '{"type":"text","text":"\"old job\""}');
-- step v1
UPDATE session SET time_updated = 1798688190576 WHERE rowid = 1;
-- step v1
INSERT INTO message (rowid, id, session_id, time_created, time_updated, data) VALUES (2, 'msg_2ca2bb7a2001dPS28ZnJxGLtzi', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688192418, 1798688192421, '{"parentID":"msg_2ca2bb05d0010zMmbDrDw3ACBK","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/proj","root":"/"},"cost":0,"tokens":{"input":0,"output":0,"reasoning":0,"cache":{"read":0,"write":0}},"modelID":"claude-sonnet-4-5","providerID":"anthropic","time":{"created":1798688192418}}');
-- step v1
UPDATE session SET summary_additions = 0, summary_deletions = 0, summary_files = 0, time_updated = 1798688192467 WHERE rowid = 1;
-- step v1
UPDATE message SET time_updated = 1798688192480, data = '{"role":"user","time":{"created":1798688190557},"agent":"build","model":{"providerID":"anthropic","modelID":"claude-sonnet-4-5"},"summary":{"diffs":[]}}' WHERE rowid = 1;
-- step v1
UPDATE session SET title = '{"title": "Work on calc"}' WHERE rowid = 1;
-- step v1
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (2, 'prt_2ca2bbb8b001bmIeIxxP7bbQmi', 'msg_2ca2bb7a2001dPS28ZnJxGLtzi', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193419, 1798688193423, '{"type":"step-start"}');
-- step v1
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (3, 'prt_2ca2bbb96001lRoGK7O6esnw6T', 'msg_2ca2bb7a2001dPS28ZnJxGLtzi', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193430, 1798688193432, '{"type":"tool","tool":"bash","callID":"toolu_54d4649755dc49d1a4afe538","state":{"status":"pending","input":{},"raw":""}}');
-- step v1
UPDATE part SET time_updated = 1798688193447, data = '{"type":"tool","tool":"bash","callID":"toolu_54d4649755dc49d1a4afe538","state":{"status":"running","input":{"command":"echo old","description":"d"},"time":{"start":1798688193445}}}' WHERE rowid = 3;
-- step v1
UPDATE part SET time_updated = 1798688193587, data = '{"type":"tool","tool":"bash","callID":"toolu_54d4649755dc49d1a4afe538","state":{"metadata":{"output":""},"status":"running","input":{"command":"echo old","description":"d"},"time":{"start":1798688193445}}}' WHERE rowid = 3;
-- step v1
UPDATE part SET time_updated = 1798688193606, data = '{"type":"tool","tool":"bash","callID":"toolu_54d4649755dc49d1a4afe538","state":{"metadata":{"output":"old\n"},"status":"running","input":{"command":"echo old","description":"d"},"time":{"start":1798688193445}}}' WHERE rowid = 3;
-- step v1
UPDATE part SET time_updated = 1798688193616, data = '{"type":"tool","tool":"bash","callID":"toolu_54d4649755dc49d1a4afe538","state":{"status":"completed","input":{"command":"echo old","description":"d"},"output":"old\n","metadata":{"output":"old\n","exit":0,"truncated":false},"title":"echo old","time":{"start":1798688193445,"end":1798688193614}}}' WHERE rowid = 3;
-- step v1
UPDATE session SET cost = 0.00045, tokens_input = 100, tokens_output = 10 WHERE rowid = 1;
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (4, 'prt_2ca2bbc55001smK070QdWxjBf6', 'msg_2ca2bb7a2001dPS28ZnJxGLtzi', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193621, 1798688193622, '{"reason":"tool-calls","type":"step-finish","tokens":{"total":110,"input":100,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0.00045}');
-- step v1
UPDATE message SET time_updated = 1798688193634, data = '{"parentID":"msg_2ca2bb05d0010zMmbDrDw3ACBK","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/proj","root":"/"},"cost":0.00045,"tokens":{"total":110,"input":100,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"claude-sonnet-4-5","providerID":"anthropic","time":{"created":1798688192418,"completed":1798688193632},"finish":"tool-calls"}' WHERE rowid = 2;
-- step v1
INSERT INTO message (rowid, id, session_id, time_created, time_updated, data) VALUES (3, 'msg_2ca2bbc67001A81wdYVO233mvM', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193639, 1798688193640, '{"parentID":"msg_2ca2bb05d0010zMmbDrDw3ACBK","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/proj","root":"/"},"cost":0,"tokens":{"input":0,"output":0,"reasoning":0,"cache":{"read":0,"write":0}},"modelID":"claude-sonnet-4-5","providerID":"anthropic","time":{"created":1798688193639}}');
-- step v1
UPDATE session SET time_updated = 1798688193653 WHERE rowid = 1;
-- step v1
UPDATE message SET time_updated = 1798688193661 WHERE rowid = 1;
-- step v1
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (5, 'prt_2ca2bbc9e001Jx90d18ztKhtWr', 'msg_2ca2bbc67001A81wdYVO233mvM', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193694, 1798688193698, '{"type":"step-start"}');
-- step v1
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (6, 'prt_2ca2bbca4001HRaFDbAlOKqJeu', 'msg_2ca2bbc67001A81wdYVO233mvM', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193700, 1798688193703, '{"type":"text","text":"","time":{"start":1798688193700}}');
-- step v1
UPDATE part SET time_updated = 1798688193710, data = '{"type":"text","text":"Old done.","time":{"start":1798688193700,"end":1798688193709}}' WHERE rowid = 6;
-- step v1
UPDATE message SET time_updated = 1798688193722, data = '{"parentID":"msg_2ca2bb05d0010zMmbDrDw3ACBK","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/proj","root":"/"},"cost":0.00045,"tokens":{"total":110,"input":100,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"claude-sonnet-4-5","providerID":"anthropic","time":{"created":1798688193639},"finish":"stop"}' WHERE rowid = 3;
UPDATE session SET cost = 0.0009, tokens_input = 200, tokens_output = 20 WHERE rowid = 1;
INSERT INTO part (rowid, id, message_id, session_id, time_created, time_updated, data) VALUES (7, 'prt_2ca2bbcb30015g5vmmhYx5obEz', 'msg_2ca2bbc67001A81wdYVO233mvM', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 1798688193715, 1798688193717, '{"reason":"stop","type":"step-finish","tokens":{"total":110,"input":100,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"cost":0.00045}');
-- step v1
UPDATE message SET time_updated = 1798688193731, data = '{"parentID":"msg_2ca2bb05d0010zMmbDrDw3ACBK","role":"assistant","mode":"build","agent":"build","path":{"cwd":"/home/dev/proj","root":"/"},"cost":0.00045,"tokens":{"total":110,"input":100,"output":10,"reasoning":0,"cache":{"write":0,"read":0}},"modelID":"claude-sonnet-4-5","providerID":"anthropic","time":{"created":1798688193639,"completed":1798688193729},"finish":"stop"}' WHERE rowid = 3;
-- step v1
UPDATE session SET time_updated = 1798688193771 WHERE rowid = 1;
-- step migrate
DROP TABLE data_migration;
DROP TABLE event;
DROP TABLE session_context_epoch;
DROP TABLE session_input;
CREATE TABLE event (id, aggregate_id, seq, type, data, created);
CREATE TABLE kv (key, value, time_created, time_updated);
CREATE TABLE instruction_blob (hash, value);
CREATE TABLE instruction_entry (session_id, key, value, removed, time_created, time_updated);
CREATE TABLE instruction_state (session_id, epoch_start, through_seq, initial_values, current_values);
CREATE TABLE session_pending (id, session_id, type, data, delivery, admitted_seq, time_created);
CREATE TABLE session_v2 (id, project_id, workspace_id, parent_id, fork_session_id, fork_boundary, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived, time_suspended);
-- step migrate
DROP TABLE workspace;
CREATE TABLE workspace (id, provider, binding, created_at, last_used_at);
-- step migrate
DROP TABLE session_v2;
CREATE TABLE session_v2 (id, project_id, workspace_id, parent_id, fork_session_id, fork_boundary, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived, time_suspended, resume_attempts);
CREATE TABLE session_inbox (id, session_id, type, payload, delivery, enqueued_seq, time_created);
CREATE TABLE worktree (project_id, directory, strategy, time_created);
-- step migrate
DROP TABLE session_v2;
CREATE TABLE session_v2 (id, project_id, workspace_id, parent_id, fork_session_id, fork_boundary, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived, time_suspended, resume_attempts, time_idle, time_viewed, idle_outcome);
-- step migrate
DROP TABLE project;
CREATE TABLE project (id, worktree, vcs, name, icon_url, icon_url_override, icon_color, time_created, time_updated, time_initialized, sandboxes, commands, time_active);
-- step migrate
DROP TABLE project;
DROP TABLE session_v2;
CREATE TABLE project (id, worktree, vcs, name, icon_url, icon_url_override, icon_color, time_created, time_updated, time_initialized, sandboxes, commands, time_active, time_archived);
CREATE TABLE session_v2 (id, project_id, workspace_id, parent_id, fork_session_id, fork_boundary, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived, time_suspended, resume_attempts, time_idle, time_viewed, idle_outcome, allowance);
-- step migrate
DROP TABLE session_v2;
CREATE TABLE session_v2 (id, project_id, workspace_id, parent_id, fork_session_id, fork_boundary, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived, time_suspended, resume_attempts, time_idle, time_viewed, idle_outcome);
CREATE TABLE blob_ref (session_id, message_id, hash, seq);
CREATE TABLE blob (hash, mime, bytes, width, height, data, time_created);
-- step migrate
DROP TABLE session_pending;
DROP TABLE session_v2;
CREATE TABLE session_v2 (id, project_id, workspace_id, parent_id, fork_session_id, fork_boundary, slug, directory, path, title, version, share_url, summary_additions, summary_deletions, summary_files, summary_diffs, metadata, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, revert, permission, agent, model, time_created, time_updated, time_compacting, time_archived, time_suspended, resume_attempts, time_idle, time_viewed, idle_outcome, time_busy);
CREATE TABLE schedule (id, session_id, name, action, `when`, tz, status, next_due_at, ends_at, remaining_runs, run_count, last_fired_at, last_message_id, last_outcome, retry_at, time_created, time_updated);
CREATE TABLE session_part (message_id, session_id, ordinal, type, call_id, time_created, time_updated, data);
-- step migrate
DROP TABLE schedule;
CREATE TABLE schedule (id, session_id, name, action, `when`, tz, status, next_due_at, ends_at, remaining_runs, run_count, last_fired_at, last_message_id, last_outcome, retry_at, time_created, time_updated, `check`, checks, failures, state);
-- step migrate
CREATE TABLE job (notification_id, id, session_id, child_session_id, kind, title, status, output, error, recovery, time_created, time_updated);
-- step migrate
INSERT INTO kv (rowid, key, value, time_created, time_updated) VALUES (1, 'migration.v1-v2', '{"phase":"sessions"}', 1798688194679, 1798688194679);
-- step migrate
UPDATE kv SET value = '{"phase":"completed"}', time_updated = 1798688194719 WHERE rowid = 1;
INSERT INTO session_v2 (rowid, id, project_id, slug, directory, path, title, version, summary_additions, summary_deletions, summary_files, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, agent, model, time_created, time_updated, resume_attempts) VALUES (1, 'ses_d35d44fe2ffesSsjroPgBwN7Hl', '43db2c62b4f93d4c83e7350dc20f20cc73b8f30c', 'lucky-comet', '/home/dev/proj', '', '{"title": "Work on calc"}', '1.19.5', 0, 0, 0, 0.0009, 200, 20, 0, 0, 0, 'build', '{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"}', 1798688190493, 1798688193771, 0);
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (1, 'msg_2ca2bb05d0010zMmbDrDw3ACBK', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'user', 0, 1798688190557, 1798688193661, '{"text":"\"old job\"","time":{"created":1798688190557}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (2, 'msg_2ca2bb7a2001dPS28ZnJxGLtzi', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'assistant', 1, 1798688192418, 1798688193634, '{"agent":"build","model":{"providerID":"anthropic","id":"claude-sonnet-4-5","variant":"default"},"content":[{"type":"tool","id":"toolu_54d4649755dc49d1a4afe538","name":"bash","state":{"status":"completed","input":{"command":"echo old","description":"d"},"content":[{"type":"text","text":"old\n"}],"metadata":{"output":"old\n","exit":0,"truncated":false}},"time":{"created":1798688193445,"completed":1798688193614}}],"finish":"tool-calls","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}},"time":{"created":1798688192418,"completed":1798688193634}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (3, 'msg_2ca2bbc67001A81wdYVO233mvM', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'assistant', 2, 1798688193639, 1798688193731, '{"agent":"build","model":{"providerID":"anthropic","id":"claude-sonnet-4-5","variant":"default"},"content":[{"type":"text","text":"Old done."}],"finish":"stop","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}},"time":{"created":1798688193639,"completed":1798688193731}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (4, 'msg_2ca2bbc67001iY3HgU6cHMHfAv', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'system', 3, 1798688193639, 1798688193731, '{"text":"The available tools have changed.\n\nThe `bash` tool is now `shell` and must be called by that name.","time":{"created":1798688193639}}');
-- step migrate
UPDATE session_v2 SET time_updated = 1798688196064 WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (5, 'msg_2ca2bc5e0001L4Yz36afVljzYq', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'agent-switched', 4, 1798688196064, 1798688196066, '{"time":{"created":1798688196064},"agent":"build","previous":"build"}');
-- step migrate
UPDATE session_v2 SET time_updated = 1798688196287 WHERE rowid = 1;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2bc5d50018y9LbDlOS8kaq7', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'user', '{"text":"\"old again\"","files":[]}', 'steer', 5, 1798688196287);
-- step migrate
UPDATE session_v2 SET time_suspended = 1798688196310, time_busy = 1798688196309 WHERE rowid = 1;
-- step migrate
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (6, 'msg_2ca2bc5d50018y9LbDlOS8kaq7', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'user', 8, 1798688196343, 1798688196345, '{"time":{"created":1798688196343},"text":"\"old again\"","files":[]}');
-- step migrate
UPDATE session_v2 SET time_updated = 1798688196442 WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (7, 'msg_2ca2bc7060014areqLPt2wXS8v', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'assistant', 9, 1798688196376, 1798688196446, '{"time":{"created":1798688196376},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[]}');
-- step migrate
UPDATE session_message SET time_updated = 1798688196454, data = '{"time":{"created":1798688196376},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"tool","id":"toolu_2840e2d97e0945cd8460b482","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688196449}}]}' WHERE rowid = 7;
-- step migrate
UPDATE session_message SET time_updated = 1798688196461, data = '{"time":{"created":1798688196376},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"tool","id":"toolu_2840e2d97e0945cd8460b482","name":"shell","state":{"status":"streaming","input":"{\"command\": \"echo again\"}"},"time":{"created":1798688196449}}]}' WHERE rowid = 7;
-- step migrate
UPDATE session_message SET time_updated = 1798688196470, data = '{"time":{"created":1798688196376},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"tool","id":"toolu_2840e2d97e0945cd8460b482","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo again"},"metadata":{}},"time":{"created":1798688196449,"ran":1798688196462}}]}' WHERE rowid = 7;
-- step migrate
UPDATE session_message SET time_updated = 1798688196492, data = '{"time":{"created":1798688196376,"streamed":1798688196490},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"tool","id":"toolu_2840e2d97e0945cd8460b482","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo again"},"metadata":{}},"time":{"created":1798688196449,"ran":1798688196462}}]}' WHERE rowid = 7;
-- step migrate
UPDATE session_message SET time_updated = 1798688196520, data = '{"time":{"created":1798688196376,"streamed":1798688196490},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"tool","id":"toolu_2840e2d97e0945cd8460b482","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo again"},"content":[{"type":"text","text":"again\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196449,"ran":1798688196462,"completed":1798688196516}}]}' WHERE rowid = 7;
-- step migrate
UPDATE session_v2 SET cost = 0.00135, tokens_input = 300, tokens_output = 30, time_updated = 1798688196522 WHERE rowid = 1;
UPDATE session_message SET time_updated = 1798688196523, data = '{"time":{"created":1798688196376,"streamed":1798688196490,"completed":1798688196522},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"tool","id":"toolu_2840e2d97e0945cd8460b482","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo again"},"content":[{"type":"text","text":"again\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196449,"ran":1798688196462,"completed":1798688196516}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 7;
-- step migrate
UPDATE session_v2 SET time_updated = 1798688196580 WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (8, 'msg_2ca2bc7c6001CT3HUXm9LeGxvn', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'assistant', 16, 1798688196564, 1798688196582, '{"time":{"created":1798688196564},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[]}');
-- step migrate
UPDATE session_message SET time_updated = 1798688196598, data = '{"time":{"created":1798688196564},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"text","text":""}]}' WHERE rowid = 8;
-- step migrate
UPDATE session_message SET time_updated = 1798688196605, data = '{"time":{"created":1798688196564},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 8;
-- step migrate
UPDATE session_message SET time_updated = 1798688196615, data = '{"time":{"created":1798688196564,"streamed":1798688196613},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 8;
-- step migrate
UPDATE session_v2 SET cost = 0.0018, tokens_input = 400, tokens_output = 40, time_updated = 1798688196617 WHERE rowid = 1;
UPDATE session_message SET time_updated = 1798688196622, data = '{"time":{"created":1798688196564,"streamed":1798688196613,"completed":1798688196617},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic","variant":"default"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 8;
-- step migrate
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688196628, idle_outcome = 'succeeded' WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (9, 'msg_2ca2bc814001ML76jQZAUVJl1z', 'ses_d35d44fe2ffesSsjroPgBwN7Hl', 'idle', 21, 1798688196628, 1798688196630, '{"time":{"created":1798688196628},"outcome":"succeeded"}');
-- step v2
INSERT INTO session_v2 (rowid, id, project_id, slug, directory, path, version, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, time_created, time_updated, resume_attempts) VALUES (2, 'ses_d35d43700ffeuewTzJMLK9CgZ5', '43db2c62b4f93d4c83e7350dc20f20cc73b8f30c', 'brave-river', '/home/dev/proj', '', '2.2.5', 0.0, 0, 0, 0, 0, 0, 1798688196866, 1798688196866, 0);
-- step v2
UPDATE session_v2 SET time_updated = 1798688196884 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2bc90c001S4djG8bzyQcsEz', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', '{"text":"\"new job\"","files":[]}', 'steer', 1, 1798688196884);
-- step v2
UPDATE session_v2 SET time_suspended = 1798688196891, time_busy = 1798688196889 WHERE rowid = 2;
-- step v2
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (10, 'msg_2ca2bc90c001S4djG8bzyQcsEz', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', 4, 1798688196903, 1798688196904, '{"time":{"created":1798688196903},"text":"\"new job\"","files":[]}');
-- step v2
UPDATE session_v2 SET time_updated = 1798688196970 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (11, 'msg_2ca2bc946001YBTvpRlTPFFmLb', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 5, 1798688196942, 1798688196971, '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step v2
UPDATE session_message SET time_updated = 1798688196976, data = '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":""}]}' WHERE rowid = 11;
-- step v2
UPDATE session_message SET time_updated = 1798688196982, data = '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688196981}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_message SET time_updated = 1798688196991, data = '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","state":{"status":"streaming","input":"{\"command\": \"echo a; sleep 1; echo b\"}"},"time":{"created":1798688196981}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_message SET time_updated = 1798688196999, data = '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo a; sleep 1; echo b"},"metadata":{}},"time":{"created":1798688196981,"ran":1798688196992}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688196997}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_message SET time_updated = 1798688197002, data = '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo a; sleep 1; echo b"},"metadata":{}},"time":{"created":1798688196981,"ran":1798688196992}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","state":{"status":"streaming","input":"{\"command\": \"pwd\", \"workdir\": \"/tmp\"}"},"time":{"created":1798688196997}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_v2 SET cost = 1.5e-05, tokens_input = 100, tokens_output = 10 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688197006, data = '{"time":{"created":1798688196942},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo a; sleep 1; echo b"},"metadata":{}},"time":{"created":1798688196981,"ran":1798688196992}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","executed":false,"state":{"status":"running","input":{"command":"pwd","workdir":"/tmp"},"metadata":{}},"time":{"created":1798688196997,"ran":1798688197004}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_v2 SET title = '{"title": "Work on calc"}', time_updated = 1798688197012 WHERE rowid = 2;
-- step v2
UPDATE session_message SET time_updated = 1798688197022, data = '{"time":{"created":1798688196942,"streamed":1798688197020},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo a; sleep 1; echo b"},"metadata":{}},"time":{"created":1798688196981,"ran":1798688196992}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","executed":false,"state":{"status":"running","input":{"command":"pwd","workdir":"/tmp"},"metadata":{}},"time":{"created":1798688196997,"ran":1798688197004}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_message SET time_updated = 1798688197043, data = '{"time":{"created":1798688196942,"streamed":1798688197020},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo a; sleep 1; echo b"},"metadata":{}},"time":{"created":1798688196981,"ran":1798688196992}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"pwd","workdir":"/tmp"},"content":[{"type":"text","text":"/tmp\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196997,"ran":1798688197004,"completed":1798688197042}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_message SET time_updated = 1798688198037, data = '{"time":{"created":1798688196942,"streamed":1798688197020},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo a; sleep 1; echo b"},"content":[{"type":"text","text":"a\nb\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196981,"ran":1798688196992,"completed":1798688198034}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"pwd","workdir":"/tmp"},"content":[{"type":"text","text":"/tmp\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196997,"ran":1798688197004,"completed":1798688197042}}]}' WHERE rowid = 11;
-- step v2
UPDATE session_v2 SET cost = 4.64999999999999972816e-04, tokens_input = 200, tokens_output = 20, time_updated = 1798688198040 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688198042, data = '{"time":{"created":1798688196942,"streamed":1798688197020,"completed":1798688198040},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo a; sleep 1; echo b"},"content":[{"type":"text","text":"a\nb\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196981,"ran":1798688196992,"completed":1798688198034}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"pwd","workdir":"/tmp"},"content":[{"type":"text","text":"/tmp\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196997,"ran":1798688197004,"completed":1798688197042}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 11;
-- step v2
UPDATE session_v2 SET time_updated = 1798688198078 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (12, 'msg_2ca2bcda8001T90Jo2tDELFiMe', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 20, 1798688198068, 1798688198080, '{"time":{"created":1798688198068},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step v2
UPDATE session_message SET time_updated = 1798688198089, data = '{"time":{"created":1798688198068},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688198083}}]}' WHERE rowid = 12;
-- step v2
UPDATE session_message SET time_updated = 1798688198097, data = '{"time":{"created":1798688198068},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","state":{"status":"streaming","input":"{\"command\": \"sleep 1; echo bg\", \"background\": true}"},"time":{"created":1798688198083}}]}' WHERE rowid = 12;
-- step v2
UPDATE session_message SET time_updated = 1798688198104, data = '{"time":{"created":1798688198068},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","executed":false,"state":{"status":"running","input":{"command":"sleep 1; echo bg","background":true},"metadata":{}},"time":{"created":1798688198083,"ran":1798688198098}}]}' WHERE rowid = 12;
-- step v2
UPDATE session_message SET time_updated = 1798688198119, data = '{"time":{"created":1798688198068,"streamed":1798688198116},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","executed":false,"state":{"status":"running","input":{"command":"sleep 1; echo bg","background":true},"metadata":{}},"time":{"created":1798688198083,"ran":1798688198098}}]}' WHERE rowid = 12;
-- step v2
INSERT INTO job (rowid, notification_id, id, session_id, kind, title, status, recovery, time_created, time_updated) VALUES (1, 'msg_2ca2bcdf2003IIOkmEnzrnah80', 'sh_2ca2bcde8001BkROnuOz1waUpC', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'shell', 'sleep 1; echo bg', 'running', '{"kind":"shell","sessionID":"ses_d35d43700ffeuewTzJMLK9CgZ5","shellID":"sh_2ca2bcde8001BkROnuOz1waUpC","command":"sleep 1; echo bg"}', 1798688198130, 1798688198130);
-- step v2
UPDATE session_message SET time_updated = 1798688198138, data = '{"time":{"created":1798688198068,"streamed":1798688198116},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"sleep 1; echo bg","background":true},"content":[{"type":"text","text":"Command moved to the background (shell ID: sh_2ca2bcde8001BkROnuOz1waUpC).\nOutput is streaming to: /home/dev/.local/share/opencode/shell/43db2c62b4f93d4c83e7350dc20f20cc73b8f30c/sh_2ca2bcde8001BkROnuOz1waUpC.out"},{"type":"text","text":"You will be notified automatically when the command finishes. The notification will include the command''s output. Unless the user explicitly asks otherwise, DO NOT poll for completion, even if you need the final result to continue. Repeatedly sleeping and reading or searching the output file is polling, not useful work. You may read the current output if it lets you do useful work now, but do not repeatedly check it while waiting for the command to finish. Keep working on anything that does not depend on the result. If you have nothing else to do, end your response; you will be resumed automatically when the command finishes."}],"metadata":{"status":"running","truncated":false,"shellID":"sh_2ca2bcde8001BkROnuOz1waUpC"}},"time":{"created":1798688198083,"ran":1798688198098,"completed":1798688198133}}]}' WHERE rowid = 12;
-- step v2
UPDATE session_v2 SET cost = 0.000915, tokens_input = 300, tokens_output = 30, time_updated = 1798688198140 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688198147, data = '{"time":{"created":1798688198068,"streamed":1798688198116,"completed":1798688198140},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"sleep 1; echo bg","background":true},"content":[{"type":"text","text":"Command moved to the background (shell ID: sh_2ca2bcde8001BkROnuOz1waUpC).\nOutput is streaming to: /home/dev/.local/share/opencode/shell/43db2c62b4f93d4c83e7350dc20f20cc73b8f30c/sh_2ca2bcde8001BkROnuOz1waUpC.out"},{"type":"text","text":"You will be notified automatically when the command finishes. The notification will include the command''s output. Unless the user explicitly asks otherwise, DO NOT poll for completion, even if you need the final result to continue. Repeatedly sleeping and reading or searching the output file is polling, not useful work. You may read the current output if it lets you do useful work now, but do not repeatedly check it while waiting for the command to finish. Keep working on anything that does not depend on the result. If you have nothing else to do, end your response; you will be resumed automatically when the command finishes."}],"metadata":{"status":"running","truncated":false,"shellID":"sh_2ca2bcde8001BkROnuOz1waUpC"}},"time":{"created":1798688198083,"ran":1798688198098,"completed":1798688198133}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 12;
-- step v2
UPDATE session_v2 SET time_updated = 1798688198183 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (13, 'msg_2ca2bce17001Est2s6Af5b6PaJ', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 27, 1798688198174, 1798688198184, '{"time":{"created":1798688198174},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step v2
UPDATE session_message SET time_updated = 1798688198195, data = '{"time":{"created":1798688198174},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cb4dc325f27e40df939f459e","name":"execute","state":{"status":"streaming","input":"{\"code\": \"return 1+1\"}"},"time":{"created":1798688198190}}]}' WHERE rowid = 13;
-- step v2
UPDATE session_message SET time_updated = 1798688198200, data = '{"time":{"created":1798688198174},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cb4dc325f27e40df939f459e","name":"execute","executed":false,"state":{"status":"running","input":{"code":"return 1+1"},"metadata":{}},"time":{"created":1798688198190,"ran":1798688198197}}]}' WHERE rowid = 13;
-- step v2
UPDATE session_message SET time_updated = 1798688198215, data = '{"time":{"created":1798688198174},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cb4dc325f27e40df939f459e","name":"execute","executed":false,"state":{"status":"completed","input":{"code":"return 1+1"},"content":[{"type":"text","text":"2"}],"metadata":{"toolCalls":[],"truncated":false}},"time":{"created":1798688198190,"ran":1798688198197,"completed":1798688198213}}]}' WHERE rowid = 13;
-- step v2
UPDATE session_message SET time_updated = 1798688198218, data = '{"time":{"created":1798688198174,"streamed":1798688198217},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cb4dc325f27e40df939f459e","name":"execute","executed":false,"state":{"status":"completed","input":{"code":"return 1+1"},"content":[{"type":"text","text":"2"}],"metadata":{"toolCalls":[],"truncated":false}},"time":{"created":1798688198190,"ran":1798688198197,"completed":1798688198213}}]}' WHERE rowid = 13;
-- step v2
UPDATE session_v2 SET cost = 0.001365, tokens_input = 400, tokens_output = 40, time_updated = 1798688198222 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688198224, data = '{"time":{"created":1798688198174,"streamed":1798688198217,"completed":1798688198222},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cb4dc325f27e40df939f459e","name":"execute","executed":false,"state":{"status":"completed","input":{"code":"return 1+1"},"content":[{"type":"text","text":"2"}],"metadata":{"toolCalls":[],"truncated":false}},"time":{"created":1798688198190,"ran":1798688198197,"completed":1798688198213}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 13;
-- step v2
UPDATE session_v2 SET time_updated = 1798688198254 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (14, 'msg_2ca2bce5f001msiJLEK9bjgKiB', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 34, 1798688198245, 1798688198258, '{"time":{"created":1798688198245},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step v2
UPDATE session_message SET time_updated = 1798688198265, data = '{"time":{"created":1798688198245},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688198263}}]}' WHERE rowid = 14;
-- step v2
UPDATE session_message SET time_updated = 1798688198270, data = '{"time":{"created":1798688198245},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","state":{"status":"streaming","input":"{\"command\": \"sleep 5\", \"timeout\": 300}"},"time":{"created":1798688198263}}]}' WHERE rowid = 14;
-- step v2
UPDATE session_message SET time_updated = 1798688198276, data = '{"time":{"created":1798688198245},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","executed":false,"state":{"status":"running","input":{"command":"sleep 5","timeout":300},"metadata":{}},"time":{"created":1798688198263,"ran":1798688198271}}]}' WHERE rowid = 14;
-- step v2
UPDATE session_message SET time_updated = 1798688198284, data = '{"time":{"created":1798688198245,"streamed":1798688198283},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","executed":false,"state":{"status":"running","input":{"command":"sleep 5","timeout":300},"metadata":{}},"time":{"created":1798688198263,"ran":1798688198271}}]}' WHERE rowid = 14;
-- step v2
UPDATE session_message SET time_updated = 1798688198597, data = '{"time":{"created":1798688198245,"streamed":1798688198283},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"sleep 5","timeout":300},"content":[{"type":"text","text":"(no output)\n\nCommand exceeded timeout of 300 ms. Retry with a larger timeout if the command is expected to take longer."},{"type":"text","text":"Timed out before completion"}],"metadata":{"status":"completed","truncated":false,"timeout":true}},"time":{"created":1798688198263,"ran":1798688198271,"completed":1798688198595}}]}' WHERE rowid = 14;
-- step v2
UPDATE session_v2 SET cost = 1.81499999999999977323e-03, tokens_input = 500, tokens_output = 50, time_updated = 1798688198598 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688198604, data = '{"time":{"created":1798688198245,"streamed":1798688198283,"completed":1798688198598},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"sleep 5","timeout":300},"content":[{"type":"text","text":"(no output)\n\nCommand exceeded timeout of 300 ms. Retry with a larger timeout if the command is expected to take longer."},{"type":"text","text":"Timed out before completion"}],"metadata":{"status":"completed","truncated":false,"timeout":true}},"time":{"created":1798688198263,"ran":1798688198271,"completed":1798688198595}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 14;
-- step v2
UPDATE session_v2 SET time_updated = 1798688198635 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (15, 'msg_2ca2bcfd90019mmj1cGuaVjRt8', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 41, 1798688198625, 1798688198637, '{"time":{"created":1798688198625},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step v2
UPDATE session_message SET time_updated = 1798688198643, data = '{"time":{"created":1798688198625},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":""}]}' WHERE rowid = 15;
-- step v2
UPDATE session_message SET time_updated = 1798688198650, data = '{"time":{"created":1798688198625},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"All done."}]}' WHERE rowid = 15;
-- step v2
UPDATE session_message SET time_updated = 1798688198668, data = '{"time":{"created":1798688198625,"streamed":1798688198656},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"All done."}]}' WHERE rowid = 15;
-- step v2
UPDATE session_v2 SET cost = 2.2649999999999996525e-03, tokens_input = 600, tokens_output = 60, time_updated = 1798688198669 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688198673, data = '{"time":{"created":1798688198625,"streamed":1798688198656,"completed":1798688198669},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"All done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 15;
-- step v2
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688198686, idle_outcome = 'succeeded' WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (16, 'msg_2ca2bd01e001XmHjZSgQG15R8V', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 46, 1798688198686, 1798688198687, '{"time":{"created":1798688198686},"outcome":"succeeded"}');
-- step sub
UPDATE session_v2 SET time_updated = 1798688198921 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2bd103001bLA7Y3PqB21VGb', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', '{"text":"\"delegate it\"","files":[]}', 'steer', 47, 1798688198921);
-- step sub
UPDATE session_v2 SET time_suspended = 1798688198928, time_busy = 1798688198928 WHERE rowid = 2;
-- step sub
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (17, 'msg_2ca2bd103001bLA7Y3PqB21VGb', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', 49, 1798688198938, 1798688198938, '{"time":{"created":1798688198938},"text":"\"delegate it\"","files":[]}');
-- step sub
UPDATE session_v2 SET time_updated = 1798688198985 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (18, 'msg_2ca2bd1310016UoJcZzPw9YJwU', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 50, 1798688198971, 1798688198986, '{"time":{"created":1798688198971},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step sub
UPDATE session_message SET time_updated = 1798688198991, data = '{"time":{"created":1798688198971},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cbbdb9dd69aa49499869c8fc","name":"subagent","state":{"status":"streaming","input":""},"time":{"created":1798688198987}}]}' WHERE rowid = 18;
-- step sub
UPDATE session_message SET time_updated = 1798688198996, data = '{"time":{"created":1798688198971},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cbbdb9dd69aa49499869c8fc","name":"subagent","executed":false,"state":{"status":"running","input":{"agent":"general","description":"x","prompt":"child task"},"metadata":{}},"time":{"created":1798688198987,"ran":1798688198995}}]}' WHERE rowid = 18;
-- step sub
UPDATE session_message SET time_updated = 1798688199005, data = '{"time":{"created":1798688198971,"streamed":1798688199004},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cbbdb9dd69aa49499869c8fc","name":"subagent","executed":false,"state":{"status":"running","input":{"agent":"general","description":"x","prompt":"child task"},"metadata":{}},"time":{"created":1798688198987,"ran":1798688198995}}]}' WHERE rowid = 18;
-- step sub
INSERT INTO session_v2 (rowid, id, project_id, parent_id, slug, directory, path, title, version, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, agent, time_created, time_updated, resume_attempts) VALUES (3, 'ses_d35d42ea6ffeYJsRE1qMmdmeKc', '43db2c62b4f93d4c83e7350dc20f20cc73b8f30c', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'brave-pixel', '/home/dev/proj', '', 'x', '2.2.5', 0.0, 0, 0, 0, 0, 0, 'general', 1798688199011, 1798688199014, 0);
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2bd165002gloFa2cpvcENx4', 'ses_d35d42ea6ffeYJsRE1qMmdmeKc', 'user', '{"text":"You are a subagent spawned by another session.\nchild task"}', 'steer', 1, 1798688199014);
-- step sub
UPDATE session_v2 SET time_suspended = 1798688199019, time_busy = 1798688199019 WHERE rowid = 3;
-- step sub
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (19, 'msg_2ca2bd165002gloFa2cpvcENx4', 'ses_d35d42ea6ffeYJsRE1qMmdmeKc', 'user', 4, 1798688199033, 1798688199034, '{"time":{"created":1798688199033},"text":"You are a subagent spawned by another session.\nchild task"}');
-- step sub
UPDATE session_v2 SET time_updated = 1798688199067 WHERE rowid = 3;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (20, 'msg_2ca2bd186001fOnb83u7ygqmPp', 'ses_d35d42ea6ffeYJsRE1qMmdmeKc', 'assistant', 5, 1798688199056, 1798688199068, '{"time":{"created":1798688199056},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step sub
UPDATE session_message SET time_updated = 1798688199079, data = '{"time":{"created":1798688199056},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_ddf2589d9c164ec5b1808b9c","name":"shell","state":{"status":"streaming","input":"{\"command\": \"echo child\"}"},"time":{"created":1798688199074}}]}' WHERE rowid = 20;
-- step sub
UPDATE session_message SET time_updated = 1798688199089, data = '{"time":{"created":1798688199056},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_ddf2589d9c164ec5b1808b9c","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo child"},"metadata":{}},"time":{"created":1798688199074,"ran":1798688199080}}]}' WHERE rowid = 20;
-- step sub
UPDATE session_message SET time_updated = 1798688199099, data = '{"time":{"created":1798688199056,"streamed":1798688199098},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_ddf2589d9c164ec5b1808b9c","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo child"},"metadata":{}},"time":{"created":1798688199074,"ran":1798688199080}}]}' WHERE rowid = 20;
-- step sub
UPDATE session_message SET time_updated = 1798688199115, data = '{"time":{"created":1798688199056,"streamed":1798688199098},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_ddf2589d9c164ec5b1808b9c","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo child"},"content":[{"type":"text","text":"child\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688199074,"ran":1798688199080,"completed":1798688199114}}]}' WHERE rowid = 20;
-- step sub
UPDATE session_v2 SET cost = 0.00045, tokens_input = 100, tokens_output = 10, time_updated = 1798688199116 WHERE rowid = 3;
UPDATE session_message SET time_updated = 1798688199123, data = '{"time":{"created":1798688199056,"streamed":1798688199098,"completed":1798688199116},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_ddf2589d9c164ec5b1808b9c","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo child"},"content":[{"type":"text","text":"child\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688199074,"ran":1798688199080,"completed":1798688199114}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 20;
-- step sub
UPDATE session_v2 SET time_updated = 1798688199166 WHERE rowid = 3;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (21, 'msg_2ca2bd1e1001T5Cv0mPOQ46EAY', 'ses_d35d42ea6ffeYJsRE1qMmdmeKc', 'assistant', 12, 1798688199149, 1798688199168, '{"time":{"created":1798688199149},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step sub
UPDATE session_message SET time_updated = 1798688199182, data = '{"time":{"created":1798688199149},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":""}]}' WHERE rowid = 21;
-- step sub
UPDATE session_message SET time_updated = 1798688199189, data = '{"time":{"created":1798688199149},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 21;
-- step sub
UPDATE job SET status = 'completed', output = 'bg
', time_updated = 1798688199195 WHERE rowid = 1;
-- step sub
UPDATE session_v2 SET time_updated = 1798688199202 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2bcdf2003IIOkmEnzrnah80', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'synthetic', '{"text":"<shell id=\"sh_2ca2bcde8001BkROnuOz1waUpC\" state=\"completed\" command=\"sleep 1; echo bg\">\nbg\n\n</shell>","description":"sleep 1; echo bg","metadata":{"source":"shell","shellID":"sh_2ca2bcde8001BkROnuOz1waUpC","jobID":"sh_2ca2bcde8001BkROnuOz1waUpC","state":"completed","truncated":false,"exit":0}}', 'steer', 55, 1798688199202);
-- step sub
UPDATE session_message SET time_updated = 1798688199213, data = '{"time":{"created":1798688199149,"streamed":1798688199212},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 21;
DELETE FROM job WHERE rowid = 1;
-- step sub
UPDATE session_v2 SET cost = 0.0009, tokens_input = 200, tokens_output = 20, time_updated = 1798688199221 WHERE rowid = 3;
UPDATE session_message SET time_updated = 1798688199225, data = '{"time":{"created":1798688199149,"streamed":1798688199212,"completed":1798688199221},"agent":"general","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 21;
-- step sub
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688199227, idle_outcome = 'succeeded' WHERE rowid = 3;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (22, 'msg_2ca2bd23b001zLHFYsrUwrJOH6', 'ses_d35d42ea6ffeYJsRE1qMmdmeKc', 'idle', 17, 1798688199227, 1798688199236, '{"time":{"created":1798688199227},"outcome":"succeeded"}');
-- step sub
UPDATE session_message SET time_updated = 1798688199247, data = '{"time":{"created":1798688198971,"streamed":1798688199004},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cbbdb9dd69aa49499869c8fc","name":"subagent","executed":false,"state":{"status":"completed","input":{"agent":"general","description":"x","prompt":"child task"},"content":[{"type":"text","text":"<subagent sessionID=\"ses_d35d42ea6ffeYJsRE1qMmdmeKc\" state=\"completed\">\nDone.\n</subagent>"}],"metadata":{"sessionID":"ses_d35d42ea6ffeYJsRE1qMmdmeKc","status":"completed","truncated":false}},"time":{"created":1798688198987,"ran":1798688198995,"completed":1798688199245}}]}' WHERE rowid = 18;
-- step sub
UPDATE session_v2 SET cost = 2.71499999999999953176e-03, tokens_input = 700, tokens_output = 70, time_updated = 1798688199251 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688199252, data = '{"time":{"created":1798688198971,"streamed":1798688199004,"completed":1798688199251},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cbbdb9dd69aa49499869c8fc","name":"subagent","executed":false,"state":{"status":"completed","input":{"agent":"general","description":"x","prompt":"child task"},"content":[{"type":"text","text":"<subagent sessionID=\"ses_d35d42ea6ffeYJsRE1qMmdmeKc\" state=\"completed\">\nDone.\n</subagent>"}],"metadata":{"sessionID":"ses_d35d42ea6ffeYJsRE1qMmdmeKc","status":"completed","truncated":false}},"time":{"created":1798688198987,"ran":1798688198995,"completed":1798688199245}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 18;
-- step sub
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (23, 'msg_2ca2bcdf2003IIOkmEnzrnah80', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'synthetic', 58, 1798688199270, 1798688199270, '{"metadata":{"source":"shell","shellID":"sh_2ca2bcde8001BkROnuOz1waUpC","jobID":"sh_2ca2bcde8001BkROnuOz1waUpC","state":"completed","truncated":false,"exit":0},"time":{"created":1798688199270},"text":"<shell id=\"sh_2ca2bcde8001BkROnuOz1waUpC\" state=\"completed\" command=\"sleep 1; echo bg\">\nbg\n\n</shell>","description":"sleep 1; echo bg"}');
-- step sub
UPDATE session_v2 SET time_updated = 1798688199298 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (24, 'msg_2ca2bd2700011dY1C27CMmiQGr', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 59, 1798688199287, 1798688199299, '{"time":{"created":1798688199287},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step sub
UPDATE session_message SET time_updated = 1798688199305, data = '{"time":{"created":1798688199287},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":""}]}' WHERE rowid = 24;
-- step sub
UPDATE session_message SET time_updated = 1798688199312, data = '{"time":{"created":1798688199287},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 24;
-- step sub
UPDATE session_message SET time_updated = 1798688199319, data = '{"time":{"created":1798688199287,"streamed":1798688199318},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 24;
-- step sub
UPDATE session_v2 SET cost = 3.16499999999999941102e-03, tokens_input = 800, tokens_output = 80, time_updated = 1798688199322 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688199323, data = '{"time":{"created":1798688199287,"streamed":1798688199318,"completed":1798688199322},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 24;
-- step sub
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688199331 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (25, 'msg_2ca2bd2a3001tMdzU5Wkwe3Xw5', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 64, 1798688199331, 1798688199332, '{"time":{"created":1798688199331},"outcome":"succeeded"}');
-- step shell
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (26, 'msg_2ca2bd358002Y08pHzNVvJzIHC', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'shell', 65, 1798688199512, 1798688199513, '{"metadata":{"background":true},"time":{"created":1798688199512},"shellID":"sh_2ca2bd352001W8qVjfTgMjeQAQ","command":"echo typed; sleep 0.3; exit 2","status":"running"}');
-- step shell
UPDATE session_message SET time_updated = 1798688199819, data = '{"metadata":{"background":true},"time":{"created":1798688199512,"completed":1798688199818},"shellID":"sh_2ca2bd352001W8qVjfTgMjeQAQ","command":"echo typed; sleep 0.3; exit 2","status":"exited","exit":2,"output":{"output":"typed\n","cursor":6,"size":6,"truncated":false}}' WHERE rowid = 26;
-- step shell
UPDATE session_v2 SET time_updated = 1798688199824 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2bd48f001Riq7IeAHTlBSZB', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'synthetic', '{"text":"The following shell command was executed by the user:\n<shell id=\"sh_2ca2bd352001W8qVjfTgMjeQAQ\" state=\"completed\" command=\"echo typed; sleep 0.3; exit 2\">\ntyped\n\n\nExited with code 2\n</shell>","metadata":{"source":"shell","shellID":"sh_2ca2bd352001W8qVjfTgMjeQAQ","state":"completed","truncated":false,"exit":2}}', 'steer', 67, 1798688199824);
-- step more
UPDATE session_v2 SET time_updated = 1798688200745 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (2, 'msg_2ca2bd825001WRhxfx6BJRqwQg', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', '{"text":"\"third job\"\n\n<file name=\"f.txt\">\nattached text\n\n</file>","files":[]}', 'steer', 68, 1798688200745);
-- step more
UPDATE session_v2 SET time_suspended = 1798688200752, time_busy = 1798688200752 WHERE rowid = 2;
-- step more
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (27, 'msg_2ca2bd48f001Riq7IeAHTlBSZB', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'synthetic', 70, 1798688200769, 1798688200770, '{"metadata":{"source":"shell","shellID":"sh_2ca2bd352001W8qVjfTgMjeQAQ","state":"completed","truncated":false,"exit":2},"time":{"created":1798688200769},"text":"The following shell command was executed by the user:\n<shell id=\"sh_2ca2bd352001W8qVjfTgMjeQAQ\" state=\"completed\" command=\"echo typed; sleep 0.3; exit 2\">\ntyped\n\n\nExited with code 2\n</shell>"}');
-- step more
DELETE FROM session_inbox WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (28, 'msg_2ca2bd825001WRhxfx6BJRqwQg', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', 71, 1798688200771, 1798688200771, '{"time":{"created":1798688200771},"text":"\"third job\"\n\n<file name=\"f.txt\">\nattached text\n\n</file>","files":[]}');
-- step more
UPDATE session_v2 SET time_updated = 1798688200808 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (29, 'msg_2ca2bd850001XaSp6T9VGt8FLX', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 72, 1798688200791, 1798688200809, '{"time":{"created":1798688200791},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step more
UPDATE session_message SET time_updated = 1798688200811, data = '{"time":{"created":1798688200791},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_72695a29dcde4619b411a210","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688200810}}]}' WHERE rowid = 29;
-- step more
UPDATE session_message SET time_updated = 1798688200823, data = '{"time":{"created":1798688200791},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_72695a29dcde4619b411a210","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo three"},"metadata":{}},"time":{"created":1798688200810,"ran":1798688200820}}]}' WHERE rowid = 29;
-- step more
UPDATE session_message SET time_updated = 1798688200836, data = '{"time":{"created":1798688200791,"streamed":1798688200835},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_72695a29dcde4619b411a210","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo three"},"metadata":{}},"time":{"created":1798688200810,"ran":1798688200820}}]}' WHERE rowid = 29;
-- step more
UPDATE session_message SET time_updated = 1798688200854, data = '{"time":{"created":1798688200791,"streamed":1798688200835},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_72695a29dcde4619b411a210","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo three"},"content":[{"type":"text","text":"three\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688200810,"ran":1798688200820,"completed":1798688200853}}]}' WHERE rowid = 29;
-- step more
UPDATE session_v2 SET cost = 3.61499999999999929028e-03, tokens_input = 900, tokens_output = 90, time_updated = 1798688200856 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688200860, data = '{"time":{"created":1798688200791,"streamed":1798688200835,"completed":1798688200856},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_72695a29dcde4619b411a210","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo three"},"content":[{"type":"text","text":"three\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688200810,"ran":1798688200820,"completed":1798688200853}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 29;
-- step more
UPDATE session_v2 SET time_updated = 1798688200893 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (30, 'msg_2ca2bd8a7001lnxUzPyV5v5R5S', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 79, 1798688200878, 1798688200896, '{"time":{"created":1798688200878},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step more
UPDATE session_message SET time_updated = 1798688200906, data = '{"time":{"created":1798688200878},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 30;
-- step more
UPDATE session_message SET time_updated = 1798688200912, data = '{"time":{"created":1798688200878,"streamed":1798688200910},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 30;
-- step more
UPDATE session_v2 SET cost = 4.06499999999999916955e-03, tokens_input = 1000, tokens_output = 100, time_updated = 1798688200913 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688200917, data = '{"time":{"created":1798688200878,"streamed":1798688200910,"completed":1798688200913},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 30;
-- step more
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688200919 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (31, 'msg_2ca2bd8d7001GHK3dnO0A8rBBC', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 84, 1798688200919, 1798688200919, '{"time":{"created":1798688200919},"outcome":"succeeded"}');
-- step fork
INSERT INTO session_v2 (rowid, id, project_id, fork_session_id, fork_boundary, slug, directory, path, title, version, cost, tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write, time_created, time_updated, resume_attempts) VALUES (4, 'ses_d35d4267bffey9dkuI82lNhksH', '43db2c62b4f93d4c83e7350dc20f20cc73b8f30c', 'ses_d35d43700ffeuewTzJMLK9CgZ5', '{"type":"through","messageID":"msg_2ca2bd8d7001GHK3dnO0A8rBBC"}', 'calm-cabin', '/home/dev/proj', '', '{"title": "Work on calc"} (fork #1)', '2.2.5', 0.0, 0, 0, 0, 0, 0, 1798688201093, 1798688201093, 0);
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (32, 'msg_2ca2bd985001UA95TZwpudmv67_4', 'ses_d35d4267bffey9dkuI82lNhksH', 'user', 4, 1798688196903, 1798688196904, '{"time":{"created":1798688196903},"text":"\"new job\"","files":[]}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (33, 'msg_2ca2bd985001UA95TZwpudmv67_5', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 5, 1798688196942, 1798688198042, '{"time":{"created":1798688196942,"streamed":1798688197020,"completed":1798688198040},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Looking."},{"type":"tool","id":"toolu_47ad6b23482a464c8542ad2f","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo a; sleep 1; echo b"},"content":[{"type":"text","text":"a\nb\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196981,"ran":1798688196992,"completed":1798688198034}},{"type":"tool","id":"toolu_3d3cb23d585c458fa49dc2f2","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"pwd","workdir":"/tmp"},"content":[{"type":"text","text":"/tmp\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688196997,"ran":1798688197004,"completed":1798688197042}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (34, 'msg_2ca2bd985001UA95TZwpudmv67_20', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 20, 1798688198068, 1798688198147, '{"time":{"created":1798688198068,"streamed":1798688198116,"completed":1798688198140},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_06ad5f50c1e5469182ed5350","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"sleep 1; echo bg","background":true},"content":[{"type":"text","text":"Command moved to the background (shell ID: sh_2ca2bcde8001BkROnuOz1waUpC).\nOutput is streaming to: /home/dev/.local/share/opencode/shell/43db2c62b4f93d4c83e7350dc20f20cc73b8f30c/sh_2ca2bcde8001BkROnuOz1waUpC.out"},{"type":"text","text":"You will be notified automatically when the command finishes. The notification will include the command''s output. Unless the user explicitly asks otherwise, DO NOT poll for completion, even if you need the final result to continue. Repeatedly sleeping and reading or searching the output file is polling, not useful work. You may read the current output if it lets you do useful work now, but do not repeatedly check it while waiting for the command to finish. Keep working on anything that does not depend on the result. If you have nothing else to do, end your response; you will be resumed automatically when the command finishes."}],"metadata":{"status":"running","truncated":false,"shellID":"sh_2ca2bcde8001BkROnuOz1waUpC"}},"time":{"created":1798688198083,"ran":1798688198098,"completed":1798688198133}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (35, 'msg_2ca2bd985001UA95TZwpudmv67_27', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 27, 1798688198174, 1798688198224, '{"time":{"created":1798688198174,"streamed":1798688198217,"completed":1798688198222},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cb4dc325f27e40df939f459e","name":"execute","executed":false,"state":{"status":"completed","input":{"code":"return 1+1"},"content":[{"type":"text","text":"2"}],"metadata":{"toolCalls":[],"truncated":false}},"time":{"created":1798688198190,"ran":1798688198197,"completed":1798688198213}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (36, 'msg_2ca2bd985001UA95TZwpudmv67_34', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 34, 1798688198245, 1798688198604, '{"time":{"created":1798688198245,"streamed":1798688198283,"completed":1798688198598},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_290fdf0cdf514516876919c5","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"sleep 5","timeout":300},"content":[{"type":"text","text":"(no output)\n\nCommand exceeded timeout of 300 ms. Retry with a larger timeout if the command is expected to take longer."},{"type":"text","text":"Timed out before completion"}],"metadata":{"status":"completed","truncated":false,"timeout":true}},"time":{"created":1798688198263,"ran":1798688198271,"completed":1798688198595}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (37, 'msg_2ca2bd985001UA95TZwpudmv67_41', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 41, 1798688198625, 1798688198673, '{"time":{"created":1798688198625,"streamed":1798688198656,"completed":1798688198669},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"All done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (38, 'msg_2ca2bd985001UA95TZwpudmv67_46', 'ses_d35d4267bffey9dkuI82lNhksH', 'idle', 46, 1798688198686, 1798688198687, '{"time":{"created":1798688198686},"outcome":"succeeded"}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (39, 'msg_2ca2bd985001UA95TZwpudmv67_49', 'ses_d35d4267bffey9dkuI82lNhksH', 'user', 49, 1798688198938, 1798688198938, '{"time":{"created":1798688198938},"text":"\"delegate it\"","files":[]}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (40, 'msg_2ca2bd985001UA95TZwpudmv67_50', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 50, 1798688198971, 1798688199252, '{"time":{"created":1798688198971,"streamed":1798688199004,"completed":1798688199251},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_cbbdb9dd69aa49499869c8fc","name":"subagent","executed":false,"state":{"status":"completed","input":{"agent":"general","description":"x","prompt":"child task"},"content":[{"type":"text","text":"<subagent sessionID=\"ses_d35d42ea6ffeYJsRE1qMmdmeKc\" state=\"completed\">\nDone.\n</subagent>"}],"metadata":{"sessionID":"ses_d35d42ea6ffeYJsRE1qMmdmeKc","status":"completed","truncated":false}},"time":{"created":1798688198987,"ran":1798688198995,"completed":1798688199245}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (41, 'msg_2ca2bd985001UA95TZwpudmv67_58', 'ses_d35d4267bffey9dkuI82lNhksH', 'synthetic', 58, 1798688199270, 1798688199270, '{"metadata":{"source":"shell","shellID":"sh_2ca2bcde8001BkROnuOz1waUpC","jobID":"sh_2ca2bcde8001BkROnuOz1waUpC","state":"completed","truncated":false,"exit":0},"time":{"created":1798688199270},"text":"<shell id=\"sh_2ca2bcde8001BkROnuOz1waUpC\" state=\"completed\" command=\"sleep 1; echo bg\">\nbg\n\n</shell>","description":"sleep 1; echo bg"}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (42, 'msg_2ca2bd985001UA95TZwpudmv67_59', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 59, 1798688199287, 1798688199323, '{"time":{"created":1798688199287,"streamed":1798688199318,"completed":1798688199322},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (43, 'msg_2ca2bd985001UA95TZwpudmv67_64', 'ses_d35d4267bffey9dkuI82lNhksH', 'idle', 64, 1798688199331, 1798688199332, '{"time":{"created":1798688199331},"outcome":"succeeded"}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (44, 'msg_2ca2bd985001UA95TZwpudmv67_65', 'ses_d35d4267bffey9dkuI82lNhksH', 'shell', 65, 1798688199512, 1798688199819, '{"metadata":{"background":true},"time":{"created":1798688199512,"completed":1798688199818},"shellID":"sh_2ca2bd352001W8qVjfTgMjeQAQ","command":"echo typed; sleep 0.3; exit 2","status":"exited","exit":2,"output":{"output":"typed\n","cursor":6,"size":6,"truncated":false}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (45, 'msg_2ca2bd985001UA95TZwpudmv67_70', 'ses_d35d4267bffey9dkuI82lNhksH', 'synthetic', 70, 1798688200769, 1798688200770, '{"metadata":{"source":"shell","shellID":"sh_2ca2bd352001W8qVjfTgMjeQAQ","state":"completed","truncated":false,"exit":2},"time":{"created":1798688200769},"text":"The following shell command was executed by the user:\n<shell id=\"sh_2ca2bd352001W8qVjfTgMjeQAQ\" state=\"completed\" command=\"echo typed; sleep 0.3; exit 2\">\ntyped\n\n\nExited with code 2\n</shell>"}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (46, 'msg_2ca2bd985001UA95TZwpudmv67_71', 'ses_d35d4267bffey9dkuI82lNhksH', 'user', 71, 1798688200771, 1798688200771, '{"time":{"created":1798688200771},"text":"\"third job\"\n\n<file name=\"f.txt\">\nattached text\n\n</file>","files":[]}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (47, 'msg_2ca2bd985001UA95TZwpudmv67_72', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 72, 1798688200791, 1798688200860, '{"time":{"created":1798688200791,"streamed":1798688200835,"completed":1798688200856},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_72695a29dcde4619b411a210","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo three"},"content":[{"type":"text","text":"three\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688200810,"ran":1798688200820,"completed":1798688200853}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (48, 'msg_2ca2bd985001UA95TZwpudmv67_79', 'ses_d35d4267bffey9dkuI82lNhksH', 'assistant', 79, 1798688200878, 1798688200917, '{"time":{"created":1798688200878,"streamed":1798688200910,"completed":1798688200913},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}');
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (49, 'msg_2ca2bd985001UA95TZwpudmv67_84', 'ses_d35d4267bffey9dkuI82lNhksH', 'idle', 84, 1798688200919, 1798688200919, '{"time":{"created":1798688200919},"outcome":"succeeded"}');
-- step stage
UPDATE session_v2 SET revert = '{"messageID":"msg_2ca2bd825001WRhxfx6BJRqwQg","files":[]}', time_updated = 1798688201967 WHERE rowid = 2;
-- step undo
UPDATE session_v2 SET revert = NULL, time_updated = 1798688202909 WHERE rowid = 2;
DELETE FROM session_message WHERE rowid = 28;
DELETE FROM session_message WHERE rowid = 29;
DELETE FROM session_message WHERE rowid = 30;
DELETE FROM session_message WHERE rowid = 31;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2be091001J0yZNylgM9ohWv', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', '{"text":"\"fourth job\"","files":[]}', 'steer', 87, 1798688202909);
-- step undo
UPDATE session_v2 SET time_suspended = 1798688202915, time_busy = 1798688202915 WHERE rowid = 2;
-- step undo
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (50, 'msg_2ca2be091001J0yZNylgM9ohWv', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', 89, 1798688202926, 1798688202926, '{"time":{"created":1798688202926},"text":"\"fourth job\"","files":[]}');
-- step undo
UPDATE session_v2 SET time_updated = 1798688202970 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (51, 'msg_2ca2be0b7001YAcGloxjPQjpQN', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 90, 1798688202952, 1798688202973, '{"time":{"created":1798688202952},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step undo
UPDATE session_message SET time_updated = 1798688203017, data = '{"time":{"created":1798688202952},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_fe6061ec769a4a6b8f678c37","name":"shell","state":{"status":"streaming","input":"{\"command\": \"echo four\"}"},"time":{"created":1798688202994}}]}' WHERE rowid = 51;
-- step undo
UPDATE session_message SET time_updated = 1798688203031, data = '{"time":{"created":1798688202952,"streamed":1798688203030},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_fe6061ec769a4a6b8f678c37","name":"shell","executed":false,"state":{"status":"running","input":{"command":"echo four"},"metadata":{}},"time":{"created":1798688202994,"ran":1798688203018}}]}' WHERE rowid = 51;
-- step undo
UPDATE session_message SET time_updated = 1798688203054, data = '{"time":{"created":1798688202952,"streamed":1798688203030},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_fe6061ec769a4a6b8f678c37","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo four"},"content":[{"type":"text","text":"four\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688202994,"ran":1798688203018,"completed":1798688203053}}]}' WHERE rowid = 51;
-- step undo
UPDATE session_v2 SET cost = 4.51499999999999904881e-03, tokens_input = 1100, tokens_output = 110, time_updated = 1798688203055 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688203057, data = '{"time":{"created":1798688202952,"streamed":1798688203030,"completed":1798688203055},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_fe6061ec769a4a6b8f678c37","name":"shell","executed":false,"state":{"status":"completed","input":{"command":"echo four"},"content":[{"type":"text","text":"four\n"}],"metadata":{"status":"completed","truncated":false,"exit":0}},"time":{"created":1798688202994,"ran":1798688203018,"completed":1798688203053}}],"finish":"tool-calls","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 51;
-- step undo
UPDATE session_v2 SET time_updated = 1798688203084 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (52, 'msg_2ca2be13c001dHCrIxEw8g4DxX', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 97, 1798688203077, 1798688203087, '{"time":{"created":1798688203077},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":""}]}');
-- step undo
UPDATE session_v2 SET cost = 4.96499999999999892807e-03, tokens_input = 1200, tokens_output = 120, time_updated = 1798688203092, time_suspended = NULL, time_idle = 1798688203105 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688203097, data = '{"time":{"created":1798688203077,"streamed":1798688203091,"completed":1798688203092},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 52;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (53, 'msg_2ca2be161001WppyqvunM5df3o', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 102, 1798688203105, 1798688203106, '{"time":{"created":1798688203105},"outcome":"succeeded"}');
-- step compact
UPDATE session_v2 SET time_updated = 1798688203407 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2be28e001AMtX1RmL9kP6Vr', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'compaction', '{}', 'steer', 103, 1798688203407);
-- step compact
UPDATE session_v2 SET time_suspended = 1798688203412, time_busy = 1798688203412 WHERE rowid = 2;
-- step compact
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (54, 'msg_2ca2be28e001AMtX1RmL9kP6Vr', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'compaction', 106, 1798688203417, 1798688203418, '{"time":{"created":1798688203417},"status":"running","reason":"manual","summary":""}');
-- step compact
UPDATE session_v2 SET cost = 5.41499999999999880734e-03, tokens_input = 1300, tokens_output = 130 WHERE rowid = 2;
-- step compact
UPDATE session_v2 SET cost = 5.8649999999999986866e-03, tokens_input = 1400, tokens_output = 140 WHERE rowid = 2;
-- step compact
UPDATE session_message SET time_updated = 1798688203507, data = '{"time":{"created":1798688203417},"status":"failed","reason":"manual","error":{"type":"compaction.failed","message":"Compaction summary did not match the required template"},"cost":0.0009,"tokens":{"input":200,"output":20,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 54;
-- step compact
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688203508 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (55, 'msg_2ca2be2f4001lego33oTXfsvSl', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 110, 1798688203508, 1798688203514, '{"time":{"created":1798688203508},"outcome":"succeeded"}');
-- step slow
UPDATE session_v2 SET time_updated = 1798688204328, time_suspended = 1798688204333, time_busy = 1798688204332 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2be626001mt6nxJpBLNxMyX', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', '{"text":"slow job"}', 'steer', 111, 1798688204328);
-- step slow
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (56, 'msg_2ca2be626001mt6nxJpBLNxMyX', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', 113, 1798688204347, 1798688204350, '{"time":{"created":1798688204347},"text":"slow job"}');
-- step slow
UPDATE session_v2 SET time_updated = 1798688204405 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (57, 'msg_2ca2be651001l2Ok3XuCdPQvl8', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 114, 1798688204385, 1798688204406, '{"time":{"created":1798688204385},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step slow
UPDATE session_message SET time_updated = 1798688204414, data = '{"time":{"created":1798688204385},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_5ff6a4cbe600482fa6888970","name":"shell","state":{"status":"streaming","input":""},"time":{"created":1798688204407}}]}' WHERE rowid = 57;
-- step slow
UPDATE session_message SET time_updated = 1798688204424, data = '{"time":{"created":1798688204385},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_5ff6a4cbe600482fa6888970","name":"shell","state":{"status":"streaming","input":"{\"command\": \"sleep 20\"}"},"time":{"created":1798688204407}}]}' WHERE rowid = 57;
-- step slow
UPDATE session_message SET time_updated = 1798688204437, data = '{"time":{"created":1798688204385},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_5ff6a4cbe600482fa6888970","name":"shell","executed":false,"state":{"status":"running","input":{"command":"sleep 20"},"metadata":{}},"time":{"created":1798688204407,"ran":1798688204431}}]}' WHERE rowid = 57;
-- step slow
UPDATE session_message SET time_updated = 1798688204454, data = '{"time":{"created":1798688204385,"streamed":1798688204453},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_5ff6a4cbe600482fa6888970","name":"shell","executed":false,"state":{"status":"running","input":{"command":"sleep 20"},"metadata":{}},"time":{"created":1798688204407,"ran":1798688204431}}]}' WHERE rowid = 57;
-- step queue
UPDATE session_v2 SET time_updated = 1798688205230 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (1, 'msg_2ca2be9ad001yjPsrrCXZp0Xnh', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', '{"text":"queued words"}', 'queue', 119, 1798688205230);
-- step interrupt
UPDATE session_message SET time_updated = 1798688206103, data = '{"time":{"created":1798688204385,"streamed":1798688204453},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_5ff6a4cbe600482fa6888970","name":"shell","executed":false,"state":{"status":"error","input":{"command":"sleep 20"},"error":{"type":"aborted","message":"Tool execution interrupted"},"metadata":{"shellID":"sh_2ca2be6ad001Oq175qImxCmxkZ"}},"time":{"created":1798688204407,"ran":1798688204431,"completed":1798688206100}}]}' WHERE rowid = 57;
-- step interrupt
UPDATE session_v2 SET cost = 6.31499999999999856586e-03, tokens_input = 1500, tokens_output = 150, time_updated = 1798688206112 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688206113, data = '{"time":{"created":1798688204385,"streamed":1798688204453,"completed":1798688206112},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"tool","id":"toolu_5ff6a4cbe600482fa6888970","name":"shell","executed":false,"state":{"status":"error","input":{"command":"sleep 20"},"error":{"type":"aborted","message":"Tool execution interrupted"},"metadata":{"shellID":"sh_2ca2be6ad001Oq175qImxCmxkZ"}},"time":{"created":1798688204407,"ran":1798688204431,"completed":1798688206100}}],"finish":"error","rawFinish":"tool_use","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}},"error":{"type":"aborted","message":"Step interrupted"}}' WHERE rowid = 57;
-- step interrupt
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688206118, idle_outcome = 'interrupted' WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (58, 'msg_2ca2bed260017ENs6XF82Y4l99', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 122, 1798688206118, 1798688206121, '{"time":{"created":1798688206118},"outcome":"interrupted"}');
-- step move
UPDATE session_v2 SET time_updated = 1798688207094 WHERE rowid = 2;
INSERT INTO session_inbox (rowid, id, session_id, type, payload, delivery, enqueued_seq, time_created) VALUES (2, 'msg_2ca2bf0f5001n8HM7hjCxDI1hO', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'move', '{"location":{"directory":"/home/dev/other"},"projectID":"3ceed53e43ad560dabf1e720a2784c00b4b7951b","subpath":""}', 'steer', 123, 1798688207094);
-- step move
UPDATE session_v2 SET time_suspended = 1798688207171, time_busy = 1798688207171 WHERE rowid = 2;
-- step move
UPDATE session_v2 SET project_id = '3ceed53e43ad560dabf1e720a2784c00b4b7951b', directory = '/home/dev/other', time_updated = 1798688207182 WHERE rowid = 2;
DELETE FROM session_inbox WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (59, 'msg_2ca2bf14e002S9T64b6dq5FE3H', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'location-switched', 126, 1798688207182, 1798688207183, '{"time":{"created":1798688207182},"location":{"directory":"/home/dev/other"},"projectID":"3ceed53e43ad560dabf1e720a2784c00b4b7951b","subpath":"","previous":{"location":{"directory":"/home/dev/proj"},"projectID":"43db2c62b4f93d4c83e7350dc20f20cc73b8f30c","subpath":""}}');
-- step move
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (60, 'msg_2ca2bf251001SMpxVfsAlKvV5x', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'system', 127, 1798688207441, 1798688207444, '{"metadata":{"notice":"instructions","instructionSources":["core/environment"]},"time":{"created":1798688207441},"text":"The environment you are running in is now:\n<env>\n  Working directory: /home/dev/other\n  Workspace root folder: /home/dev/other\n  Is directory a git repo: no\n  Platform: linux\n  Prefer /tmp/opencode over generic system temporary directories such as /tmp; it is pre-created and approved for external access.\n</env>","description":"Instructions updated: core/environment"}');
-- step move
DELETE FROM session_inbox WHERE rowid = 1;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (61, 'msg_2ca2be9ad001yjPsrrCXZp0Xnh', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'user', 128, 1798688207446, 1798688207450, '{"time":{"created":1798688207446},"text":"queued words"}');
-- step move
UPDATE session_v2 SET time_updated = 1798688207502 WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (62, 'msg_2ca2bf26a001fh72cOjJ79UMfM', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'assistant', 129, 1798688207486, 1798688207508, '{"time":{"created":1798688207486},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[]}');
-- step move
UPDATE session_message SET time_updated = 1798688207516, data = '{"time":{"created":1798688207486},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":""}]}' WHERE rowid = 62;
-- step move
UPDATE session_message SET time_updated = 1798688207525, data = '{"time":{"created":1798688207486},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 62;
-- step move
UPDATE session_message SET time_updated = 1798688207533, data = '{"time":{"created":1798688207486,"streamed":1798688207527},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}]}' WHERE rowid = 62;
-- step move
UPDATE session_v2 SET cost = 6.76499999999999844513e-03, tokens_input = 1600, tokens_output = 160, time_updated = 1798688207541 WHERE rowid = 2;
UPDATE session_message SET time_updated = 1798688207542, data = '{"time":{"created":1798688207486,"streamed":1798688207527,"completed":1798688207541},"agent":"build","model":{"id":"claude-sonnet-4-5","providerID":"anthropic"},"content":[{"type":"text","text":"Done."}],"finish":"stop","rawFinish":"end_turn","cost":0.00045,"tokens":{"input":100,"output":10,"reasoning":0,"cache":{"read":0,"write":0}}}' WHERE rowid = 62;
-- step move
UPDATE session_v2 SET time_suspended = NULL, time_idle = 1798688207549, idle_outcome = 'succeeded' WHERE rowid = 2;
INSERT INTO session_message (rowid, id, session_id, type, seq, time_created, time_updated, data) VALUES (63, 'msg_2ca2bf2bd001vbqb6g6KpqQNaM', 'ses_d35d43700ffeuewTzJMLK9CgZ5', 'idle', 134, 1798688207549, 1798688207550, '{"time":{"created":1798688207549},"outcome":"succeeded"}');
-- step archive
UPDATE session_v2 SET title = 't', time_updated = 1798688208026, time_archived = 1798688208026 WHERE rowid = 2;
-- step delete
DELETE FROM session_v2 WHERE rowid = 1;
DELETE FROM session_message WHERE rowid = 1;
DELETE FROM session_message WHERE rowid = 2;
DELETE FROM session_message WHERE rowid = 3;
DELETE FROM session_message WHERE rowid = 4;
DELETE FROM session_message WHERE rowid = 5;
DELETE FROM session_message WHERE rowid = 6;
DELETE FROM session_message WHERE rowid = 7;
DELETE FROM session_message WHERE rowid = 8;
DELETE FROM session_message WHERE rowid = 9;
-- step delete2
DELETE FROM session_v2 WHERE rowid = 3;
DELETE FROM session_message WHERE rowid = 19;
DELETE FROM session_message WHERE rowid = 20;
DELETE FROM session_message WHERE rowid = 21;
DELETE FROM session_message WHERE rowid = 22;
-- step delete2
DELETE FROM session_v2 WHERE rowid = 2;
DELETE FROM session_message WHERE rowid = 10;
DELETE FROM session_message WHERE rowid = 11;
DELETE FROM session_message WHERE rowid = 12;
DELETE FROM session_message WHERE rowid = 13;
DELETE FROM session_message WHERE rowid = 14;
DELETE FROM session_message WHERE rowid = 15;
DELETE FROM session_message WHERE rowid = 16;
DELETE FROM session_message WHERE rowid = 17;
DELETE FROM session_message WHERE rowid = 18;
DELETE FROM session_message WHERE rowid = 23;
DELETE FROM session_message WHERE rowid = 24;
DELETE FROM session_message WHERE rowid = 25;
DELETE FROM session_message WHERE rowid = 26;
DELETE FROM session_message WHERE rowid = 27;
DELETE FROM session_message WHERE rowid = 50;
DELETE FROM session_message WHERE rowid = 51;
DELETE FROM session_message WHERE rowid = 52;
DELETE FROM session_message WHERE rowid = 53;
DELETE FROM session_message WHERE rowid = 54;
DELETE FROM session_message WHERE rowid = 55;
DELETE FROM session_message WHERE rowid = 56;
DELETE FROM session_message WHERE rowid = 57;
DELETE FROM session_message WHERE rowid = 58;
DELETE FROM session_message WHERE rowid = 59;
DELETE FROM session_message WHERE rowid = 60;
DELETE FROM session_message WHERE rowid = 61;
DELETE FROM session_message WHERE rowid = 62;
DELETE FROM session_message WHERE rowid = 63;
