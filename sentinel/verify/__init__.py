"""Decides whether a store or a bundle is intact. Nothing else does, and it loads no parser and no index code.

A store is intact if all of this holds (store.py goes through it in this order):

1. Each log's checkpoint is signed by its key, and its first entry names the last checkpoint of the log before. So the
   last key vouches for the whole chain (logs.py).
2. The entries hash to those checkpoints, and the ledger holds no other row. No stored value that can be derived again
   is believed, and no lookup structure disagrees with its table (ledger.py).
3. Each body is the one that was sealed, or a sealed erasure accounts for its absence (ledger.py). A body was changed
   only as far as an operator signed for, or back into what was sealed (erasures.py).
4. The key and the checkpoints that were kept elsewhere agree with it (ledger.py, anchors.py). Without one, a store that
   was rolled back, or signed afresh, passes too, and the answer says so. A checkpoint that is not properly signed
   accuses nobody.
5. The index, if there is one, is what the ledger yields. The caller hands in that comparison, which can only object.

A bundle is intact if each of its entries has a proof under such a chain, each file's stream is whole from its start,
and no byte of it is unaccounted for (bundle/). A batch from a replica enters a rebuilt ledger only under a signed
checkpoint (logs.py), and the result is verified like any other ledger.

Three outcomes stay apart: intact; Tampered, which is shown; and SentinelError, where it cannot tell.
Whoever holds the signing key can drop a body on the record. Such a drop is listed, and is no tampering.
"""
