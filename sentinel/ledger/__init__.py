"""The signed, append-only record. Nothing else opens its file, and only verify/ also runs SQL on it.

Invariants (docs/store-format.md has the bytes):

- An entry is a leaf of an RFC 6962 tree (merkle.py). The leaf has no text, only a salted commitment to a body
  (leaf.py). So a body can be repacked or erased while every proof holds.
- Entries commit durably with the signed checkpoint that covers them. No key signs two checkpoints that conflict,
  whatever crashes: a store that cannot go on with its log starts another, with a new key (writer.py, keys.py).
- What somebody asked for and was told had failed never takes effect (writer.py).
- A body that the reader returns was checked against its commitment. Whether the tree is the signed one is for
  verify/ to say (reader.py).
- A body goes only in the commit that seals the record of its erasure (writer.py, erasures.py). What it leaves in the
  file is cleared afterwards, and no byte that SQLite reads is touched (scrubbing.py, unused_bytes.py).
- An operator's action counts only if the key that was enrolled last before it signed it (operators.py).

It knows no agent and no transcript. The file may be hostile: damage raises Tampered, and a trouble of the machine
raises SentinelError (database.py).
"""
